"""Runs a network. What the C kernels compute is made from its layers and descriptors alone."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.backends.backend import Executable
from glowcfg.engine.backends.nnpi.custom_kernels import DSP_KERNELS, CustomIA, IaLibrary
from glowcfg.engine.backends.nnpi.importer import has_bags_of_one, misfit
from glowcfg.engine.backends.nnpi.network import DeviceLayer, DeviceNetwork, Lengths
from glowcfg.engine.ir import Array, ElemKind, Node
from glowcfg.engine.passes.builders import converted, folded, spread
from glowcfg.errors import InputError
from glowcfg.phrases import counted

# The layers whose int64 results may be larger than all of their inputs.
_MAY_OVERFLOW = ("elementwise", "matmul", "reduce", "convert")


class LoadedNetwork:
    """A network on its device."""

    def __init__(
        self, network: DeviceNetwork, library: IaLibrary | None, compile: Callable[[ir.Function], Executable]
    ) -> None:
        self.network = network
        graph = _NetworkGraph(network, library)
        self._watched = graph.watched
        self._kernels = compile(graph.function)
        self.steps = self._kernels.steps
        self.numpy_nodes = [node for node in self._kernels.numpy_nodes if not isinstance(node, CustomIA)]
        bound = [(name, host_name, network.tensors[name]) for name, host_name in network.bindings.items()]
        self._inputs = {name: host_name for name, host_name, tensor in bound if tensor.input}
        self._outputs = {name: host_name for name, host_name, tensor in bound if tensor.output}
        self._int64_inputs = [host_name for _, host_name, tensor in bound if tensor.input and tensor.int64]

    def time_steps(self, inputs: Mapping[str, Array]) -> list[float]:
        return self._kernels.time_steps({name: inputs[host_name] for name, host_name in self._inputs.items()})

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        for name in self._int64_inputs:
            if fault := misfit(inputs[name]):
                raise InputError(f"the input '{name}' holds {fault}")
        tensors = self._kernels.run({name: inputs[host_name] for name, host_name in self._inputs.items()})
        for name, label in self._watched.items():
            if fault := misfit(tensors[name]):
                raise InputError(f"{label} gives {fault}")
        return {host_name: tensors[name] for name, host_name in self._outputs.items()}


class _NetworkGraph:
    """The function that computes a network.

    An int32 that stands for an int64 is held in 64 bits, so that a value that does not fit can be seen.
    """

    def __init__(self, network: DeviceNetwork, library: IaLibrary | None) -> None:
        self.function = ir.Module().create_function(network.name)
        self.watched: dict[str, str] = {}  # the tensors to check after a run, and what gives each
        self._network, self._library = network, library
        self._values: dict[str, Node] = {}
        # The DSP is a unit of its own, so what it reads and writes is in memory, and nothing fuses with it.
        on_dsp = [layer for layer in network.layers if layer.type == "custom_dsp"]
        self._with_dsp = {name for layer in on_dsp for name in (*layer.inputs, *layer.outputs)}
        self._with_dsp -= {layer.inputs[0] for layer in network.layers if layer.type == "copy"}  # as outputs
        for name, tensor in network.tensors.items():
            if tensor.constant:
                self._values[name] = ir.Constant(tensor.type, network.constants[name])
            elif tensor.input:
                self._values[name] = ir.Placeholder(tensor.type).named(name)
                self.function.add(self._values[name])
        for layer in network.layers:
            try:
                self._add(layer)
            except ir.GraphError as error:
                raise ir.GraphError(f"the NNPI layer '{layer.name}' is not valid: {error}") from None

    def _add(self, layer: DeviceLayer) -> None:
        if missing := [name for name in layer.inputs if name not in self._values]:
            raise ir.GraphError(f"nothing has written its input '{missing[0]}'")
        made = self._compute(
            layer, [self._values[name] for name in layer.inputs], self._type(layer.outputs[0])
        )
        if made not in self.function:
            for node in self.function.add(made):
                node.origins = layer.origins
        for index, name in enumerate(layer.outputs):
            value = self._values[name] = ir.Result(made, index) if isinstance(made, ir.MultiResult) else made
            tensor = self._network.tensors[name]
            if value.type != tensor.type:
                raise ir.GraphError(f"it gives {value.type}, but '{name}' is described as {tensor.type}")
            if tensor.int64 and (layer.type in _MAY_OVERFLOW or isinstance(made, ir.ScatterData)):
                self.watched[name] = made.label
            if tensor.output or name in self.watched or name in self._with_dsp:
                self.function.save(value, name)

    def _type(self, name: str) -> ir.Type:
        return self._network.tensors[name].type

    def _compute(self, layer: DeviceLayer, inputs: list[Node], result: ir.Type) -> Node:
        parameters = dict(layer.parameters)
        if layer.type in ("convolution", "pool"):
            self._require_images(layer.inputs[0], layer.outputs[0])
        match layer.type:
            case "copy":
                return inputs[0]
            case "convert":
                return _conversion(inputs[0], result)
            case "convolution":
                kind = ir.Convolution3D if result.rank == 5 else ir.Convolution
                return self._product(kind, layer, inputs, result)
            case "fully_connected":
                return self._product(ir.FullyConnected, layer, inputs, result)
            case "custom_dsp":
                return DSP_KERNELS[layer.operation].program(*inputs)
            case "custom_ia":
                kernel = self._library and self._library.kernel_for(layer.operation, inputs[0].type.kind)
                if not kernel:
                    raise ir.GraphError(f"no library has its {layer.operation} kernel")
                return CustomIA.calling(kernel, inputs, result, parameters)
            case "lookup":
                table = self._network.tensors[layer.inputs[0]]
                inputs[1:1] = [self._values[name] for name in (table.scales, table.offsets) if name]
                if parameters.pop("length_type") is Lengths.NNPI_LENGTH_ALL_ONE:
                    return _single_rows(_node(ir.KINDS[layer.operation], inputs, parameters, result))
        return _node(ir.KINDS[layer.operation], inputs, parameters, result)

    def _require_images(self, *names: str) -> None:
        for name in names:
            tensor = self._network.tensors[name]
            if len(tensor.dims) in (4, 5) and tensor.layout not in ("NHWC", "NDHWC"):
                raise ir.GraphError(f"it needs channels last, but '{name}' has the layout {tensor.layout}")

    def _product(self, kind: type[Node], layer: DeviceLayer, inputs: list[Node], result: ir.Type) -> Node:
        scales = self._network.tensors[layer.inputs[1]].scales
        if not (scales and result.quantization):
            return _node(kind, inputs, layer.parameters, result)
        # With a scale for each channel, the weights' first axis is that of the outputs.
        x, steps, bias = (converted(each, ElemKind.FLOAT) for each in inputs)
        factors = folded(spread(self._values[scales], 0, steps.dims))
        weights = folded(ir.Mul(steps, factors))
        if kind is ir.FullyConnected:
            weights = folded(ir.Transpose(weights, (1, 0)))
        real = _node(kind, [x, weights, bias], layer.parameters, result.with_kind(ElemKind.FLOAT))
        return ir.Quantize(real, result.quantization)


def _node(kind: type[Node], inputs: Sequence[Node], parameters: Mapping[str, Any], result: ir.Type) -> Node:
    described = {"quantization": result.quantization, "shape": result.dims, "to": result.kind}
    attributes = {name: value for name, value in described.items() if name in kind.attribute_fields}
    operands: Sequence[object] = [tuple(inputs)] if kind is ir.Concat else inputs
    if len(operands) != len(kind.operand_fields):
        raise ir.GraphError(
            f"{kind.__name__} reads {counted(len(kind.operand_fields), 'tensor')}, not {len(operands)}"
        )
    return kind(**dict(zip(kind.operand_fields, operands, strict=True)), **attributes, **parameters)


def _single_rows(lookup: Node) -> Node:
    """Bags of one row need no sums, so a gather does. Quantized rows need the lookup's own kernel."""
    assert isinstance(lookup, ir.Bags)
    if isinstance(lookup, ir.RowwiseBags) or not has_bags_of_one(lookup):
        return lookup
    rows = ir.Gather(lookup.data, lookup.indices)
    if lookup.index_weights is None:
        return rows
    weights = spread(converted(lookup.index_weights, ElemKind.FLOAT), 0, rows.dims)
    return converted(ir.Mul(converted(rows, ElemKind.FLOAT), weights), lookup.type.kind)


def _conversion(value: Node, result: ir.Type) -> Node:
    if not result.quantization:
        return converted(value, result.kind)
    if value.type.kind.is_quantized:
        return ir.RescaleQuantized(value, quantization=result.quantization)
    return ir.Quantize(value, result.quantization)
