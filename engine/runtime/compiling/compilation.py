"""The one way from an imported function to partitions, and from those to what the devices run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle

from glowcfg.engine import ir, symbolic
from glowcfg.engine.backends import BACKENDS, DeviceBackend, Hints
from glowcfg.engine.backends.backend import Sizable
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.flags.quantization import quantizes
from glowcfg.engine.ir import Array
from glowcfg.engine.journal import Journal
from glowcfg.engine.onnx.dag import SavedDag
from glowcfg.engine.partition import Card, Dag, Partition, is_mixed, partition, provisioner
from glowcfg.engine.partition.optimizer import check_algorithms
from glowcfg.engine.partition.partition_file import check_node_names, read_partition_file
from glowcfg.engine.partition.shortfall import no_room_for
from glowcfg.engine.passes import PassRun, Target, check_settings, optimize
from glowcfg.engine.passes.stages import BOUNDARY_PASSES
from glowcfg.engine.precision import Precision
from glowcfg.engine.precision.dummies import Dummies
from glowcfg.engine.precision.stages import CLIPPED_RANGES_KEY
from glowcfg.engine.runtime.compiling import dumps, weights
from glowcfg.engine.runtime.hosting.devices import Device
from glowcfg.engine.runtime.hosting.workers import in_parallel
from glowcfg.engine.runtime.requests.lookups import Lookup, find_lookups
from glowcfg.errors import ModelError
from glowcfg.files import user_path
from glowcfg.host import usable_cores
from glowcfg.phrases import counted

_DELAY_AND_RECORD_CONSTANT_MODIFICATION = flag_key("generic.delay_and_record_constant_modification")
_SATURATE_HOST = flag_key("generic.saturate_host")
_NUM_COMPILATION_THREADS = flag_key("runtime.num_compilation_threads")

_MIN_COPIES = 8
#: What these flags write or keep is for one shape, so under any of them each shape has a plan of its own.
_FLAGS_FOR_ONE_SHAPE = (
    flag_key("debug.dump_backend_specific_ir_json"),
    flag_key("debug.dump_compilation_log"),
    flag_key("debug.dump_graph"),
    flag_key("debug.dump_initial_loaded_graph"),
    flag_key("debug.dump_partition"),
    flag_key("generic.disable_free_compilation_resource"),
    flag_key("onnxifi.save_dag"),
    flag_key("onnxifi.save_model"),
    flag_key("pipeline.dump_after"),
    flag_key("pipeline.dump_before"),
    flag_key("quantization.dump_profile"),
)
_ABSURD_BYTES = 2**31  # passes may shrink a tensor, so one that is merely too large is refused after them


@dataclass(eq=False)
class CompiledModel:
    """Plain data: a model in its partitions, as a saved DAG holds it."""

    dag: Dag
    inputs: Mapping[str, ir.Type]
    outputs: Mapping[str, ir.Type]
    lookups: Sequence[Lookup]
    passes: list[PassRun] = field(default_factory=list)
    #: The constants whose folding was put off, each with the function that computes it.
    folds: Mapping[ir.Constant, ir.Function] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    profiler: Callable[[Mapping[str, Array]], None] | None = None  # it sees each run's inputs


class Observer:
    """Is shown a function on its way through `lower`. A compile that starts again calls `imported` again."""

    def imported(self, function: ir.Function) -> None:
        """No pass has seen it."""

    def cut(self, function: ir.Function, dag: Dag) -> None:
        """The partitions have just been made of it, and their nodes have the names of its own."""

    def lowered(self, dag: Dag) -> None:
        """The partitions are as their backends will get them."""

    def failed(self, function: ir.Function) -> None:
        pass


@dataclass
class _Dumps(Observer):
    config: GlowConfig
    journal: Journal

    def imported(self, function: ir.Function) -> None:
        dumps.dump_loaded(function, self.config, self.journal)

    def lowered(self, dag: Dag) -> None:
        is_ahead_of_time = self.config.generic.skip_provisioning and self.config.onnxifi.save_dag
        dumps.dump_partitions(dag, self.config, self.journal, is_ahead_of_time=is_ahead_of_time)

    def failed(self, function: ir.Function) -> None:
        dumps.dump_final(function, "dbg_err", self.config, self.journal)


class Compiler:
    """One network's way onto the devices that it may use."""

    def __init__(self, devices: Sequence[Device], config: GlowConfig, journal: Journal) -> None:
        self.config, self.journal = config, journal
        self.backends = {device: device.backend_for(config, journal) for device in devices}
        self._by_id = {device.id: backend for device, backend in self.backends.items()}
        targets = {backend.kind.name: backend.target for backend in self.backends.values()}
        own_passes = tuple(name for target in targets.values() for name in target.own_passes)
        self._neutral = Target("+".join(targets), own_passes=own_passes)
        self._settings = check_settings(config, self._neutral)
        check_algorithms(config)
        file = config.runtime.partition_file
        self._entries = read_partition_file(user_path(file)) if file else []
        self.dumps: Observer = _Dumps(config, journal)

    def why_fixed(self) -> str:
        """Why each shape must have a plan of its own, whatever the model. Empty if it need not."""
        for backend in self.backends.values():
            if not backend.kind.takes_varying_sizes:
                return f"{backend.kind.name} devices take only fixed shapes"
        return next(
            (f"{key} is set, which is for one shape" for key in _FLAGS_FOR_ONE_SHAPE if self.config[key]), ""
        )

    def cards(self, network: str) -> list[Card]:
        """A network's own plans make way for a new one, so that a plan never depends on what ran before."""
        return [
            Card(
                each.id,
                backend,
                each.memory - each.used + each.holdings.get(network, 0),
                each.memory,
                each.description.lists,
            )
            for each, backend in self.backends.items()
        ]

    def lower(
        self, function: ir.Function, precision: Precision, cards: Sequence[Card], observer: Observer
    ) -> CompiledModel:
        """Optimizes the function and takes it apart."""
        config, journal = self.config, self.journal
        refuse_absurd_tensors(function, cards)
        if self._entries:
            check_node_names(self._entries, function)
        precision.unroll_unreached_loops(function)
        observer.imported(function)
        (inputs, outputs), lookups = _ends(function), find_lookups(function)
        target = self._neutral if is_mixed(cards) else cards[0].backend.target
        conversion = precision.begin(function, target)
        # Quantizing needs the weights' values, so it cannot be put off.
        is_delayed = config.generic.delay_and_record_constant_modification and not quantizes(
            config.quantization
        )
        try:
            hidden = weights.hide_constants(function) if is_delayed else {}
            passes = optimize(function, config, target, journal, self._settings, conversion.settle)
            conversion.finish()
            folds = weights.restore_constants(function, hidden) if hidden else {}
            if hidden:
                hid, recorded = counted(len(hidden), "weight"), counted(len(folds), "fold")
                effect = f"hid {hid} from the passes, and recorded {recorded}"
                journal.acted(_DELAY_AND_RECORD_CONSTANT_MODIFICATION, effect)
            symbolic.attribute_to("the partitioner")
            dag = partition(function, cards, config, journal, self._entries)
            observer.cut(function, dag)
            for each in dag.partitions:
                backend = self._backend_of(each)
                if is_mixed(cards):
                    passes += self._retarget(each.function, backend)
                passes += backend.transform(each.function, parallelize=not config.dag_optimizer.enabled)
                backend.check(each.function)
                each.hints = Hints(backend.cores(each.hints))
        except ModelError:
            observer.failed(function)
            raise
        metadata = {key: value for key, value in conversion.metadata.items() if key == CLIPPED_RANGES_KEY}
        return self._settled(
            CompiledModel(dag, inputs, outputs, lookups, passes, folds, metadata, conversion.observer),
            cards,
            observer,
        )

    def adopt(
        self, saved: SavedDag, function: ir.Function, cards: Sequence[Card], observer: Observer
    ) -> CompiledModel:
        """Finds devices for partitions that were made ahead of time, and changes nothing in them."""
        partitions, dummies = [], Dummies.from_metadata(saved.metadata)
        for each in saved.fresh_partitions():
            if each.backend not in BACKENDS:
                raise ModelError(
                    f"the partition {each.function.name} is for an unknown device, {each.backend}."
                )
            dummies.restore(each.function)
            partitions.append(
                Partition(each.function, BACKENDS[each.backend].kind, [*each.devices], Hints(each.cores))
            )
        dag = Dag(saved.name, "pre-partitioned", partitions, set(saved.links))
        provisioner.assign_devices(dag, cards)
        for part in partitions:
            self._backend_of(part).check(part.function)
        return self._settled(
            CompiledModel(dag, *_ends(saved.original), find_lookups(function)), cards, observer
        )

    def build(self, model: CompiledModel, *, keep: bool) -> list[dict[Device, Sizable]]:
        """For each partition, what each of its devices runs. Unless `keep`, the partitions are used up."""
        parts, devices = model.dag.partitions, {device.id: device for device in self.backends}
        # No more copies than cores can compute at once, so the devices beyond them share executables.
        copies = max(usable_cores(), _MIN_COPIES)
        jobs = [
            (
                part,
                id,
                part.function.clone(part.name, ir.Module()) if keep or part.devices[1:] else part.function,
            )
            for part in parts
            for id in part.devices[:copies]
        ]
        threads = min(self.config.runtime.num_compilation_threads, len(jobs))
        if threads > 1 and not symbolic.has_sizes():  # guards must be recorded in one order
            self.journal.acted(_NUM_COMPILATION_THREADS, f"compiled {threads} partitions at a time")
            results = in_parallel("compiler", threads, [partial(self._build_one, *job) for job in jobs])
        else:
            results = [self._build_one(*job) for job in jobs]

        compiled: dict[Partition, list[Sizable]] = {part: [] for part in parts}
        for (part, id, function), (executable, passes) in zip(jobs, results, strict=True):
            if not compiled[part]:
                model.passes += passes
                if self.config.debug.dump_backend_specific_ir_json:
                    dumps.dump_backend_json(function, self._by_id[id], executable(symbolic.NO_SIZES))
            compiled[part].append(executable)
        return [dict(zip((devices[id] for id in part.devices), cycle(compiled[part]))) for part in parts]

    def _build_one(self, part: Partition, id: int, function: ir.Function) -> tuple[Sizable, list[PassRun]]:
        try:
            return self._by_id[id].build(function, part.hints, self._settings)
        except ModelError:
            self.dumps.failed(function)
            raise

    def _backend_of(self, part: Partition) -> DeviceBackend:
        return self._by_id[part.devices[0]]

    def _retarget(self, function: ir.Function, backend: DeviceBackend) -> list[PassRun]:
        """Optimizes a partition of a mixed host for its own backend. Precision is settled already."""
        settings = replace(self._settings, main=self._settings.main.without(*BOUNDARY_PASSES))
        return optimize(function, self.config, backend.target, self.journal, settings)

    def _settled(self, model: CompiledModel, cards: Sequence[Card], observer: Observer) -> CompiledModel:
        dag = model.dag
        symbolic.attribute_to("the partitioner")
        provisioner.require_room(dag, cards)
        if self.config.generic.saturate_host and (copies := provisioner.saturate(dag, cards)):
            self.journal.acted(_SATURATE_HOST, f"put {copies} more of the network on spare devices")
        observer.lowered(dag)
        return model


def _ends(function: ir.Function) -> tuple[dict[str, ir.Type], dict[str, ir.Type]]:
    """The inputs and outputs, as the caller sees them."""
    inputs, outputs = function.inputs, [save.output for save in function.saves]
    return _host_types(inputs), _host_types(outputs)


def _host_types(ends: Sequence[ir.Placeholder]) -> dict[str, ir.Type]:
    return {each.name: each.host_type or each.type for each in ends}


def refuse_absurd_tensors(function: ir.Function, cards: Sequence[Card]) -> None:
    roomiest = max(cards, key=lambda card: card.free)
    for node in function:
        symbolic.attribute_to(node)
        if node.type.nbytes > max(roomiest.free, _ABSURD_BYTES) and not isinstance(node, ir.Constant):
            raise no_room_for(f"a tensor of {node.label}, {node.type},", node.type.nbytes, roomiest)
