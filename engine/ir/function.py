"""Functions, which hold nodes and their use lists, and the module that owns their storage."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from glowcfg.engine.ir.node import GraphError, Node, Result
from glowcfg.engine.ir.storage import Constant, Placeholder, Save, Storage

MAX_NODES = 1_000_000
_MAX_ORIGINS = 32  # a node that swallows a long chain must not grow with it

_NodeT = TypeVar("_NodeT", bound=Node)


def post_order(roots: Iterable[Node], skip: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """The roots and all that they read, operands first. Nothing is reached through a skipped node."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while stack:
        node, operands = stack[-1]
        for operand in operands:
            if operand not in seen and not skip(operand):
                seen.add(operand)
                stack.append((operand, iter(operand.operands)))
                break
        else:
            stack.pop()
            if node is not None:
                order.append(node)
    return order


def copy_nodes(roots: Iterable[Node], bound: Mapping[Node, Node]) -> dict[Node, Node]:
    """A loose copy of the roots and all that they read, down to storage and to what `bound` replaces."""
    copies = dict(bound)
    for node in post_order(roots, skip=bound.__contains__):
        copies[node] = node
        if not isinstance(node, Storage):
            operands = (copies[operand] for operand in node.operands)
            copies[node] = node.with_operands(*operands).named(node.name, node.origins)
    return copies


class Module:
    """Functions, and the Constants and Placeholders that they share."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}

    def create_function(self, name: str) -> "Function":
        if name in self.functions:
            raise GraphError(f"the module already has a function '{name}'")
        self.functions[name] = Function(name, self)
        return self.functions[name]

    @property
    def constants(self) -> list[Constant]:
        return list(
            {each: None for function in self.functions.values() for each in function.of_kind(Constant)}
        )

    @property
    def placeholders(self) -> list[Placeholder]:
        functions = self.functions.values()
        inputs = [each for function in functions for each in function.inputs]
        outputs = [save.output for function in functions for save in function.saves]
        return list(dict.fromkeys(inputs + outputs))


class Function:
    """A dataflow graph. Nodes are built loose, and join it through `add`, `save` or `replace`."""

    def __init__(self, name: str, module: Module) -> None:
        self.name = name
        self.module = module
        self.version = 0  # rises with every change
        #: Whether every scale and offset in it is the quantizer's choice. If not, they are the model's own.
        self.has_chosen_scales = False
        self.listeners: list[Callable[[Node, Node], None]] = []  # told of each replacement: old, then new
        self._users: dict[Node, dict[Node, None]] = {}  # dicts as ordered sets keep compilation repeatable
        self._by_kind: defaultdict[type[Node], dict[Node, None]] = defaultdict(dict)
        self._roots: dict[
            Node, None
        ] = {}  # holds every node that nothing reads, and some that once were such
        self._order: tuple[int, Sequence[Node]] = (0, ())  # with the version that it was made for
        self._names: dict[str, Node] = {}
        self._suffixes: Counter[str] = Counter()

    def __contains__(self, node: Node) -> bool:
        return node in self._users

    def __iter__(self) -> Iterator[Node]:
        """Every node, storage included, oldest first."""
        return iter(self._users)

    def __len__(self) -> int:
        return len(self._users)

    def in_order(self) -> Sequence[Node]:
        """Every node, each after its operands."""
        if self._order[0] != self.version:
            roots = (node for node, users in self._users.items() if not users)
            self._order = self.version, tuple(post_order(roots))
        return self._order[1]

    def find(self, name: str) -> Node | None:
        return self._names.get(name)

    def unused(self) -> list[Node]:
        """The nodes that nothing reads, other than inputs and Saves."""
        self._roots = {node: None for node in self._roots if node in self._users and not self._users[node]}
        return [node for node in self._roots if not isinstance(node, Placeholder | Save)]

    @property
    def kinds(self) -> list[type[Node]]:
        """The kinds that the function has nodes of."""
        return [kind for kind, nodes in self._by_kind.items() if nodes]

    def of_kind(self, *kinds: type[_NodeT]) -> list[_NodeT]:
        groups = (nodes for kind, nodes in self._by_kind.items() if issubclass(kind, kinds))
        return [node for nodes in groups for node in nodes if isinstance(node, kinds)]

    def users(self, node: Node) -> Collection[Node]:
        return self._users[node].keys()

    def has_one_use(self, node: Node) -> bool:
        users = self._users[node]
        return len(users) == 1 and next(iter(users)).operands.count(node) == 1

    @property
    def inputs(self) -> list[Placeholder]:
        return self.of_kind(Placeholder)

    @property
    def saves(self) -> list[Save]:
        return self.of_kind(Save)

    def count_kinds(self) -> Counter[str]:
        """How many operations there are of each kind."""
        counted = (kind for kind in self._by_kind if not issubclass(kind, Storage | Result))
        return +Counter({kind.__name__: len(self._by_kind[kind]) for kind in counted})

    def add(self, node: Node, name: str = "") -> list[Node]:
        """Take in `node` and all that it reads. Unnamed ones are named after `name`, a node of the model.

        Returns the nodes that are new, operands first.
        """
        added = self._take_in(node)
        self._roots[node] = None
        for each in added:
            each.origins = each.origins or ((name,) if name else ())
            self._name(each, name if each is node else "")
        return added

    def save(self, value: Node, output_name: str) -> Save:
        """Make `value` an output of the function."""
        save = Save(value, Placeholder(value.type).named(output_name)).named(f"save.{output_name}")
        self.add(save)
        return save

    def replace(self, old: Node, new: Node) -> list[Node]:
        """Make the users of `old` read `new`, and erase whatever that leaves unused.

        Returns the nodes that are new, operands first. They inherit the erased nodes' names and origins.
        """
        if new.type != old.type and not isinstance(old, Save):
            raise GraphError(f"{old.label} is {old.type}, and cannot be replaced by {new.type}")
        for listener in self.listeners:
            listener(old, new)
        users = list(self._users[old])  # taken first, since `new` may read `old`
        added = self._take_in(new)
        for user in users:
            user.redirect(old, new)
            del self._users[old][user]
            self._users[new][user] = None
        if not users:
            self._roots[new] = None
        self.version += 1
        self._inherit(added, old, erased=[] if self._users[old] else self.erase(old))
        return added

    def erase(self, node: Node) -> list[Node]:
        """Remove an unused node, and each operand that loses its last user. Inputs stay. Returns them all."""
        if self._users[node]:
            raise GraphError(f"{node.label} cannot be erased while it has users")
        erased = [node]
        for each in erased:
            del self._users[each], self._by_kind[type(each)][each]
            self._names.pop(each.name, None)
            for operand in dict.fromkeys(each.operands):
                del self._users[operand][each]
                if not self._users[operand] and not isinstance(operand, Placeholder):
                    erased.append(operand)
        self.version += 1
        return erased

    def rename(self, node: Node, name: str) -> None:
        if self._names.get(name, node) is not node:
            raise GraphError(f"the function already has a node '{name}'")
        del self._names[node.name]
        node.name, self._names[name] = name, node

    def clone(self, name: str, module: Module | None = None) -> "Function":
        """A copy, in this module or another, that shares the storage and can be edited by itself."""
        clone = (module or self.module).create_function(name)
        clone.has_chosen_scales = self.has_chosen_scales
        copies: dict[Node, Node] = {}
        for node in dict.fromkeys([*self.inputs, *self.in_order()]):
            copies[node] = node
            if not isinstance(node, Storage):
                operands = (copies[operand] for operand in node.operands)
                copies[node] = node.with_operands(*operands).named(node.name, node.origins)
            clone.add(copies[node])
        return clone

    def _take_in(self, node: Node) -> list[Node]:
        added = post_order([node], skip=self._users.__contains__)
        for each in added:
            self._users[each] = {}
            self._by_kind[type(each)][each] = None
            for operand in each.operands:
                self._users[operand][each] = None
        if len(self._users) > MAX_NODES:
            raise GraphError(f"the graph has more than {MAX_NODES:,} nodes, which is the limit")
        self.version += bool(added)
        return added

    def _inherit(self, added: list[Node], replaced: Node, erased: list[Node]) -> None:
        """A new node succeeds an erased one of its own kind, and takes on those that have no successor."""
        predecessors = {type(each): each for each in reversed(erased)}
        added_kinds = set(map(type, added))
        absorbed = [
            each for each in erased if type(each) not in added_kinds and not isinstance(each, Storage)
        ]
        for each in reversed(added):
            predecessor = predecessors.get(type(each))
            if not each.origins:
                origins = (name for source in (predecessor or replaced, *absorbed) for name in source.origins)
                each.origins = tuple(dict.fromkeys(origins))[:_MAX_ORIGINS]
            self._name(each, predecessor.name if predecessor and predecessor.name not in self._names else "")

    def _name(self, node: Node, fallback: str) -> None:
        stem = name = node.name or fallback or ".".join((*node.origins[:1], node.kind))
        while name in self._names:
            self._suffixes[stem] += 1
            name = f"{stem}.{self._suffixes[stem]}"
        node.name = name
        self._names[name] = node
