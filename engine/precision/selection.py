"""Finding the nodes that a flag lists, by the names that the model, a report or a message gives them."""

import fnmatch
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.onnx.identity import is_standard_operator
from glowcfg.engine.precision.rebuilder import VIEWS
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.phrases import abridge


class ModelNames:
    """What the names and kinds of a function stood for when it was imported, before any pass merged them."""

    def __init__(
        self, function: ir.Function, operator_types: Mapping[str, str], storage: Iterable[str]
    ) -> None:
        """The model's operators, inputs and weights are known even if the function is only a part of it."""
        #: The model's nodes that do arithmetic, as opposed to those that only move elements.
        self.computing = {name for node in function.of_kind(ir.Computation) for name in node.origins}
        self._by_name: dict[str, set[str]] = {name: set() for name in storage}
        self._by_name |= {name: {name} for name in operator_types}
        self._by_kind: defaultdict[str, set[str]] = defaultdict(set)
        for name, operator_type in operator_types.items():
            self._by_kind[operator_type].add(name)
        for node in function:
            self._by_name.update({name: {name} for name in node.origins})
            if isinstance(node, ir.Computation) and node.name in node.origins:
                self._by_kind[node.kind].add(node.name)
        for node in function.of_kind(ir.Storage):
            self._by_name.setdefault(node.name, set()).update(_readers(function, node))

    def select(self, function: ir.Function, key: str, words: Sequence[str]) -> set[Node]:
        """The nodes that the words of the flag `key` mean. A weight or an input means those that read it.

        A word that is no name may be a glob of names.
        """
        origins: set[str] = set()
        chosen: set[Node] = set()
        for word in words:
            folded = word.lower()
            model_kinds = [names for kind, names in self._by_kind.items() if kind.lower() == folded]
            kinds = [kind for name, kind in ir.KINDS.items() if name.lower() == folded]
            origins.update(self._by_name.get(word, ()), *model_kinds)
            chosen.update(node for node in function.of_kind(*kinds) if type(node) in kinds)
            if word in self._by_name:
                continue
            if matching := fnmatch.filter(self._by_name, word):
                origins.update(*(self._by_name[name] for name in matching))
            elif node := function.find(word):
                chosen.add(node)
                if isinstance(node, ir.Storage):
                    origins.update(_readers(function, node))
            elif set(word) & set("*?["):
                raise SettingsError(
                    f"{key}: no node or weight of the model matches {abridge(word)}. A glob must match "
                    "a whole name, so it may need a * at each end."
                )
            elif not (model_kinds or kinds or is_standard_operator(word)):
                known = [*self._by_name, *self._by_kind, *(node.kind for node in function)]
                advice = did_you_mean(word, known) or " `glowcfg compile` lists its kinds."
                raise SettingsError(f"{key}: the model has no node or kind of node {abridge(word)}.{advice}")
        # What only moves or fills in a chosen node's operands and results is part of that node.
        owners = {node.origins[0] for node in chosen if node.origins and isinstance(node, ir.Computation)}
        return chosen | {
            node
            for node in function
            if not origins.isdisjoint(node.origins)
            or not (isinstance(node, ir.Computation) or owners.isdisjoint(node.origins))
        }


def is_models_word(word: str, operator_types: Mapping[str, str], storage: Collection[str]) -> bool:
    """Whether its meaning is known without importing the model."""
    kinds = {kind.lower() for kind in (*ir.KINDS, *operator_types.values())}
    names = [*operator_types, *storage]
    return word in names or word.lower() in kinds or bool(fnmatch.filter(names, word))


def _readers(function: ir.Function, storage: Node) -> Iterator[str]:
    """The model's nodes that read `storage`, as it is or rearranged."""
    views = [storage]
    for view in views:
        for user in function.users(view):
            yield from user.origins[:1]
            if isinstance(user, VIEWS):
                views.append(user)
