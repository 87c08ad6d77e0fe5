"""A graph that `torch.compile` has captured. Its arguments are weights, inputs and numbers, in any order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.multiprocessing.reductions import StorageWeakRef

from glowcfg.engine.onnx import load_model
from glowcfg.engine.onnx.model import StandardModel
from glowcfg.engine.pytorch.exporter import exported
from glowcfg.engine.pytorch.fast_paths import spell_out
from glowcfg.engine.pytorch.tensors import as_array
from glowcfg.errors import ModelError

_LOOKUPS = (torch.nn.functional.embedding, torch.nn.functional.embedding_bag)


class Translation(NamedTuple):
    """An ONNX model that takes every tensor, weights too. Its last outputs are the `written` arguments."""

    model: StandardModel
    written: Sequence[int]


def input_name(position: int) -> str:
    return f"argument{position}"


def _example(node: Any) -> Any:
    """A tensor without values, or a number. Sizes that vary are symbols in it."""
    return node.meta.get("example_value") if isinstance(node, fx.Node) else node


def _is_number(node: fx.Node) -> bool:
    """A Python float that varies comes as a tensor, which the graph only unwraps."""
    if not isinstance(example := _example(node), torch.Tensor):
        return True
    return example.dim() == 0 and all(user.target == "item" for user in node.users)


def _symbol(size: object) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool) else None


def _storage(example: torch.Tensor) -> Hashable:
    storage: Hashable = StorageWeakRef(example.untyped_storage())
    return storage


def _varying_axes(example: torch.Tensor) -> list[int]:
    return [axis for axis, size in enumerate(example.shape) if _symbol(size) is not None]


class _Wrapped(NamedTuple):
    """Stands for the tensor that holds a Python float."""

    value: float

    def item(self) -> float:
        return self.value


class _FunctionModule(torch.nn.Module):  # type: ignore[misc]  # mypy does not look into torch
    def __init__(self, function: Callable[..., list[torch.Tensor]]) -> None:
        super().__init__()
        self._function = function

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        return self._function(*tensors)


class Captured:
    """Sets of arguments are given as their positions."""

    def __init__(self, graph: fx.GraphModule) -> None:
        spell_out(graph)
        self._graph = graph
        nodes = graph.graph.find_nodes(op="placeholder")
        self._examples = [_example(each) for each in nodes]
        self._results = [_example(each) for each in graph.graph.output_node().args[0]]
        self.tensors = [at for at, node in enumerate(nodes) if not _is_number(node)]
        #: Parameters and buffers.
        self.weights = [
            at for at in self.tensors if "_dynamo_static_input_type" in nodes[at].meta.get("tensor_dict", ())
        ]
        #: The weights of which a run reads only a few rows.
        self.tables = [at for at in self.weights if all(each.target in _LOOKUPS for each in nodes[at].users)]
        axes = {
            _symbol(size): (at, axis)
            for at in self.tensors
            for axis, size in enumerate(self._examples[at].shape)
            if _symbol(size) is not None
        }
        #: For each number that is just a tensor's size: that tensor, and the axis.
        self._sizes = {
            at: axes[_symbol(each)] for at, each in enumerate(self._examples) if _symbol(each) in axes
        }
        self._numbers = [at for at in range(len(nodes)) if at not in self.tensors and at not in self._sizes]
        arguments_in = {_storage(self._examples[at]): at for at in self.tensors}
        results_in: defaultdict[Hashable, list[int]] = defaultdict(list)
        for index, each in enumerate(self._results):
            if isinstance(each, torch.Tensor):
                results_in[_storage(each)].append(index)
        #: For each result that is a view of an argument, that argument.
        self._views = {
            index: at for storage, at in arguments_in.items() for index in results_in.pop(storage, ())
        }
        #: Sets of other results that are views of one another.
        self._sharing = [indices for indices in results_in.values() if len(indices) > 1]
        self._computed = [
            index
            for index, each in enumerate(self._results)
            if isinstance(each, torch.Tensor) and index not in self._views
        ]

    @property
    def computed_examples(self) -> list[torch.Tensor]:
        """The results that a translation gives, as tensors without values."""
        return [self._results[index] for index in self._computed]

    @property
    def varying(self) -> list[int]:
        """The tensors with a size that may differ from call to call."""
        return [at for at in self.tensors if _varying_axes(self._examples[at])]

    def numbers_in(self, arguments: Sequence[Any]) -> dict[int, Any]:
        """The arguments that are neither tensors nor their sizes. A translation holds for just these."""
        given = {at: arguments[at] for at in self._numbers}
        return {at: _Wrapped(each.item()) if torch.is_tensor(each) else each for at, each in given.items()}

    def translate(self, arguments: Sequence[Any]) -> Translation | None:
        """None if the graph computes nothing. Sizes vary in the model where torch's exporter lets them."""
        numbers = self.numbers_in(arguments)
        written = self._written(arguments, numbers)
        if not self._computed and not written:
            return None

        def forward(*tensors: torch.Tensor) -> list[torch.Tensor]:
            given = dict(zip(self.tensors, tensors, strict=True))
            given |= {at: given[at].clone() for at in written}
            results = self._applied(given, numbers)
            return [*(results[index] for index in self._computed), *(given[at] for at in written)]

        axes = [_varying_axes(self._examples[at]) for at in self.tensors]
        shapes = tuple(dict.fromkeys(each, torch.export.Dim.AUTO) for each in axes)
        proto, statistics = exported(
            _FunctionModule(forward).eval(),
            *(arguments[at].detach() for at in self.tensors),
            input_names=[input_name(at) for at in self.tensors],
            dynamic_shapes=(shapes,) if any(shapes) else None,
        )
        if statistics:  # the exporter would normalise by the old ones
            raise ModelError("the module updates its running statistics, as in training. Call its .eval().")
        model = load_model(proto)
        assert isinstance(model, StandardModel)
        return Translation(model, written)

    def _written(self, arguments: Sequence[Any], numbers: dict[int, Any]) -> list[int]:
        """The tensors that the graph changes in place, by a trial on tensors without values."""
        with FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv()), torch.inference_mode(False):
            layouts = {at: (arguments[at].shape, arguments[at].stride()) for at in self.tensors}
            trial = {at: torch.empty_strided(*layouts[at], dtype=arguments[at].dtype) for at in self.tensors}
            self._applied(trial, numbers)
        return [at for at, each in trial.items() if each._version]

    def _applied(self, tensors: dict[int, torch.Tensor], numbers: dict[int, Any]) -> Any:
        """The graph's results for these stand-ins."""
        given = numbers | tensors
        given |= {at: tensors[tensor].shape[axis] for at, (tensor, axis) in self._sizes.items()}
        return self._graph.forward(*(given[at] for at in range(len(given))))

    def results(self, computed: Sequence[torch.Tensor], arguments: Sequence[Any]) -> list[Any]:
        """Adds those that take no computing: sizes, and views of arguments."""
        if len(computed) == len(self._results) and not self._sharing:
            return list(computed)
        results = dict(zip(self._computed, computed, strict=True))
        bound = {_symbol(each): value for each, value in zip(self._examples, arguments, strict=True)}
        for index, tensor in results.items():  # some of whose sizes may depend on values
            bound.update(zip(map(_symbol, self._results[index].shape), tensor.shape, strict=True))
        bound.pop(None, None)

        def evaluated(number: Any) -> Any:
            return number if _symbol(number) is None else number.node.pytype(_symbol(number).subs(bound))

        def laid_out(index: int, memory: torch.Tensor, shift: int = 0) -> torch.Tensor:
            view = self._results[index]
            shape, strides = ([evaluated(each) for each in sizes] for sizes in (view.shape, view.stride()))
            return memory.view(view.dtype).as_strided(
                shape, strides, evaluated(view.storage_offset()) + shift
            )

        for index, at in self._views.items():
            shift = arguments[at].storage_offset() - evaluated(self._examples[at].storage_offset())
            results[index] = laid_out(index, arguments[at], shift)
        for indices in self._sharing:  # a later write to one must show in the others
            nbytes = evaluated(self._results[indices[0]].untyped_storage().nbytes())
            memory = torch.empty(nbytes, dtype=torch.uint8)
            for index in indices:
                view = laid_out(index, memory)
                as_array(view)[...] = as_array(results[index])
                results[index] = view
        return [
            results[index] if index in results else evaluated(each)
            for index, each in enumerate(self._results)
        ]
