"""Which nodes travel with an embedding lookup, and the Concats that SparseNN splits or adds."""

from collections.abc import Collection

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.flags.sparsenn import parse_paired_kinds
from glowcfg.engine.journal import Journal
from glowcfg.engine.partition.dag import Dag, fresh_name

_CONCAT_SPLIT_SIZE = flag_key("sparsenn.concat_split_size")


def find_lookups(function: ir.Function) -> list[ir.EmbeddingLookup]:
    return [node for node in function.of_kind(ir.EmbeddingLookup) if not isinstance(node, ir.Embedding)]


def _paired_kinds(config: GlowConfig) -> set[str]:
    flags = config.sparsenn
    switches = {"LayerNorm": flags.pair_ln_with_sls, "Tile": flags.pair_tile_with_sls}
    return {*parse_paired_kinds(flags.pair_sls_with), *(kind for kind in switches if switches[kind])}


def _tanh_after(node: ir.Concat, function: ir.Function) -> ir.Tanh | None:
    user = next(iter(function.users(node)), None)
    return user if isinstance(user, ir.Tanh) and function.has_one_use(node) else None


def _is_pairable(node: ir.Concat, function: ir.Function, config: GlowConfig) -> bool:
    if config.generic.sink_tanh_below_concat:
        return _tanh_after(node, function) is not None
    return all(isinstance(each, ir.Tanh) for each in node.inputs)


class Grouping:
    """Sorts nodes into groups, so that no group reads another or anything outside the groups."""

    def __init__(self, function: ir.Function, config: GlowConfig, never_paired: Collection[ir.Node]) -> None:
        self._function, self._config, self._kinds = function, config, _paired_kinds(config)
        self._leaders: dict[ir.Node, ir.Node] = {}
        lookups = find_lookups(function)
        self.followed = set[ir.Node](lookups)
        after_lookups = set(self.followed)
        for node in function.in_order():
            if not after_lookups.isdisjoint(node.operands):
                after_lookups.add(node)
            if not self.followed.isdisjoint(node.operands) and node not in never_paired and self._pairs(node):
                self.followed.add(node)

        ancestry = ir.post_order(node for node in function if node in self.followed)
        #: What only works out the lookups' operands. Each partition repeats it.
        self.preparing = {node for node in ancestry if node not in after_lookups}
        for node in ancestry:
            if node in after_lookups:
                self._leaders[node] = node
                for operand in after_lookups.intersection(node.operands):
                    self._unite(operand, node)
        first_reader: dict[ir.Node, ir.Node] = {}
        for lookup in lookups:
            self._unite(first_reader.setdefault(lookup.tables[0], lookup), lookup)

    def leader(self, node: ir.Node) -> ir.Node | None:
        """The node that stands for this one's group, if it is in one."""
        return self._root(node) if node in self._leaders else None

    def _pairs(self, node: ir.Node) -> bool:
        match node:
            case ir.Clip():
                return True
            case ir.Reshape():  # importers put one around a node that needs another rank
                users = self._function.users(node)
                return all(not isinstance(user, ir.Clip | ir.Reshape) and self._pairs(user) for user in users)
            case ir.LayerNormalization():
                return "LayerNorm" in self._kinds
            case ir.Tanh():
                return "Tanh" in self._kinds
            case ir.Tile():
                return "Tile" in self._kinds and node.input.dims[0] == 1
            case ir.Concat():
                return "Concat" in self._kinds and _is_pairable(node, self._function, self._config)
        return False

    def _root(self, node: ir.Node) -> ir.Node:
        while self._leaders[node] is not node:
            self._leaders[node] = self._leaders[self._leaders[node]]
            node = self._leaders[node]
        return node

    def _unite(self, first: ir.Node, second: ir.Node) -> None:
        self._leaders[self._root(second)] = self._root(first)


def split_concats(function: ir.Function, config: GlowConfig, journal: Journal) -> set[ir.Node]:
    """Breaks each paired Concat into pieces that can go to different cards. Gives those that rejoin them."""
    size, combining = config.sparsenn.concat_split_size, set[ir.Node]()
    followed = Grouping(function, config, ()).followed
    for node in function.of_kind(ir.Concat):
        if node not in followed:
            continue
        if size > 1:
            journal.acted(_CONCAT_SPLIT_SIZE, f"kept up to {size} inputs of a Concat on one device")
        if len(node.inputs) <= size:
            continue
        runs = [node.inputs[start : start + size] for start in range(0, len(node.inputs), size)]
        pieces = [run[0] if len(run) == 1 else ir.Concat(run, node.axis) for run in runs]
        tanh = _tanh_after(node, function) if config.generic.sink_tanh_below_concat else None
        whole = ir.Concat(tuple(tanh.with_operands(each) if tanh else each for each in pieces), node.axis)
        function.replace(tanh or node, whole)
        combining.add(whole)
    return combining


def join_links(dag: Dag) -> int:
    """Has each lookup partition send like tensors as one, which the last partition slices. Counts them."""
    *lookups, dense = (partition.function for partition in dag.partitions)
    arriving = {node.name: node for node in dense.inputs}
    taken = {node.name for each in (*lookups, dense) for node in each}
    taken |= {save.output.name for each in (*lookups, dense) for save in each.saves}
    joined = 0
    for number, function in enumerate(lookups):
        alike: dict[ir.Type, list[ir.Save]] = {}
        for save in function.saves:
            if save.output.name in dag.links and save.type.rank:
                alike.setdefault(save.type.with_dims(*save.dims[:-1]), []).append(save)
        for saves in (saves for saves in alike.values() if len(saves) > 1):
            axis, name = saves[0].type.rank - 1, fresh_name(f"concat_dev_{number}", taken)
            concat = ir.Concat(tuple(save.input for save in saves), axis)
            function.save(concat, name)
            dag.links.add(name)
            received, start = ir.Placeholder(concat.type).named(name), 0
            for save in saves:
                function.erase(save)
                dag.links.remove(save.output.name)
                dense.replace(arriving[save.output.name], ir.Slice(received, (*[0] * axis, start), save.dims))
                start += save.dims[-1]
            joined += len(saves)
    return joined
