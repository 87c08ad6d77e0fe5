"""Builds the device's network from a function, by a table of importers."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.backends.nnpi import custom_kernels
from glowcfg.engine.backends.nnpi.network import Descriptor, DeviceLayer, DeviceNetwork, Lengths, Scheme
from glowcfg.engine.backends.nnpi.options import NnpiOptions
from glowcfg.engine.flags import FlagKey, flag_key
from glowcfg.engine.flags.nnpi import NnpiFlags
from glowcfg.engine.ir import Array, ElemKind, Node
from glowcfg.errors import ModelError
from glowcfg.phrases import counted

_ENABLE_CUSTOM_DSP_KERNELS = flag_key("nnpi.enable_custom_dsp_kernels")
_ENABLE_CUSTOM_IA_KERNELS = flag_key("nnpi.enable_custom_ia_kernels")
_SPECIALIZE_ALL_ONE_SLS = flag_key("nnpi.specialize_all_one_sls")

INTERNAL = "_NNPI_"
#: Attributes that describe a node's result. The device finds them in the descriptor of a layer's output.
DESCRIBED = ("quantization", "shape", "to", "declared")
_INT32 = np.iinfo(np.int32)

Import: TypeAlias = Callable[["NnpiImporter", Any], object]
IMPORTERS: dict[str, Import] = {}


def misfit(values: Array) -> str | None:
    """The end of a sentence about a value that int32 cannot hold, if there is one."""
    for value in (values.min(initial=0), values.max(initial=0)):
        if not _INT32.min <= value <= _INT32.max:
            return f"{value}, which does not fit the NNPI device's int32. Set onnxifi.backend_name=CPU."
    return None


class NnpiImporter:
    """Imports one function. Its nodes have passed the device's check."""

    def __init__(
        self, flags: NnpiFlags, options: NnpiOptions, library: custom_kernels.IaLibrary | None = None
    ) -> None:
        self.flags, self.options, self.journal, self.library = flags, options, options.journal, library
        self.network = DeviceNetwork("")
        self._names: dict[Node, str] = {}
        self._tensors: dict[tuple[Node, int], str] = {}
        self._counts: Counter[str] = Counter()
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._symlowp_copies: dict[str, str] = {}
        self._channelwise: dict[tuple[Node, str, str | None], str] = {}

    def import_function(self, function: ir.Function) -> DeviceNetwork:
        self.network.name = function.name
        # An input that nothing reads may be of a type that the device lacks.
        placeholders = [*filter(function.users, function.inputs), *(save.output for save in function.saves)]
        for placeholder in placeholders:  # first, so that no other tensor takes one of their names
            self._tensors[placeholder, 0] = self.define(placeholder.name, placeholder.type)
        for node in ir.post_order(function.saves):
            if not isinstance(node, ir.Storage | ir.Result):
                self._import(node)
        for placeholder in placeholders:
            name = self.tensor(placeholder)
            is_read, is_written = name in self._read, name in self._written
            if is_read != is_written:
                self.network.tensors[name].input, self.network.tensors[name].output = is_read, is_written
                self.network.bindings[name] = placeholder.name
        return self.network

    def _import(self, node: Node) -> None:
        if self.flags.enable_custom_dsp_kernels and (kernel := custom_kernels.dsp_kernel_for(node)):
            self.add_layer(node, "custom_dsp", operation=kernel, parameters={})
            self._count(_ENABLE_CUSTOM_DSP_KERNELS, "ran {} on DSP kernels")
        elif (
            self.library and node.operands and self.library.kernel_for(node.kind, node.operands[0].type.kind)
        ):
            self.add_layer(node, "custom_ia")
            self.network.extension_paths.append(str(self.library.path))
            self._count(_ENABLE_CUSTOM_IA_KERNELS, "ran {} on IA kernels")
            self._count(custom_kernels.PATH_FLAG, "ran {} on its kernels")
        elif importer := IMPORTERS.get(node.kind):
            importer(self, node)
        else:
            raise ModelError(f"the NNPI device has no importer for {node.label}")

    def _count(self, key: FlagKey, effect: str) -> None:
        self._counts[key] += 1
        self.journal.acted(key, effect.format(counted(self._counts[key], "node")))

    def name_of(self, node: Node) -> str:
        if not self.options["NNPI_NormalizeLayerNames"]:
            return node.name
        if node not in self._names:
            self._names[node] = f"{node.kind}_{len(self._names)}"
            self.options.acted("NNPI_NormalizeLayerNames", "named the layers by their kinds")
        return self._names[node]

    def internal_name(self) -> str:
        self._counts[INTERNAL] += 1
        return f"{INTERNAL}{self._counts[INTERNAL] - 1}"

    def define(self, name: str, type: ir.Type, payload: ir.Payload | None = None) -> str:
        """Adds a tensor, and gives its name, which differs from `name` if the model had taken that."""
        while name in self.network.tensors:
            name += self.internal_name()
        descriptor = self.network.tensors[name] = Descriptor.of(type)
        if self.options["NNPI_UseSymlowp"] and descriptor.force_symlowp():
            self.options.acted("NNPI_UseSymlowp", "described the tensors that have no offset as symlowp")
        if payload:
            descriptor.constant, self.network.constants[name] = True, payload
        return name

    def tensor(self, node: Node, index: int = 0) -> str:
        """The tensor that holds a result of the node. It is defined when it is first asked for."""
        if isinstance(node, ir.Result):
            return self.tensor(node.source, node.index)
        if (node, index) not in self._tensors:
            if isinstance(node, ir.Constant):
                name = self.define(f"{node.name}__const", node.type, node.payload)
            else:
                type = node.infer_results()[index] if isinstance(node, ir.MultiResult) else node.type
                name = self.define(f"{self.name_of(node)}__res_{index}", type)
            self._tensors[node, index] = name
        return self._tensors[node, index]

    def descriptor(self, node: Node) -> Descriptor:
        return self.network.tensors[self.tensor(node)]

    def add_layer(
        self, node: Node, type: str, inputs: Iterable[str] | None = None, **given: Any
    ) -> DeviceLayer:
        """The node's layer. What is not given is taken from the node."""
        count = len(node.infer_results()) if isinstance(node, ir.MultiResult) else 1
        taken: dict[str, Any] = {
            "name": self.name_of(node),
            "operation": node.kind,
            "parameters": {key: value for key, value in node.attributes.items() if key not in DESCRIBED},
            "origins": node.origins or (node.name,),
        }
        reads = tuple(map(self.tensor, node.operands) if inputs is None else inputs)
        writes = given.pop("outputs", None) or tuple(self.tensor(node, index) for index in range(count))
        layer = DeviceLayer(type=type, inputs=reads, outputs=writes, **(taken | given))
        for name in reads:
            descriptor = self.network.tensors[name]
            is_new = descriptor.int64 and descriptor.constant and name not in self._read
            if is_new and (fault := misfit(self.network.constants[name].array)):
                raise ModelError(f"{node.label} has the constant {fault}")
            self._read.update(filter(None, (name, descriptor.scales, descriptor.offsets)))
        self._written.update(writes)
        self.network.layers.append(layer)
        return layer

    def as_symlowp(self, node: Node) -> str:
        """The node's values with no offset. However many layers ask, a tensor has one converter at most."""
        name, descriptor = self.tensor(node), self.descriptor(node)
        if descriptor.quantization is Scheme.SYMLOWP or descriptor.force_symlowp():
            return name
        if name not in self._symlowp_copies:
            # Steps less their offset need a ninth bit, so they are widened and lose nothing.
            copy = self._copy("convert", node, ir.Type(ElemKind.INT32Q, node.dims, node.type.scale))
            self.network.tensors[copy].force_symlowp()
            self._symlowp_copies[name] = copy
        return self._symlowp_copies[name]

    def by_channel(self, steps: Node, scales: Node, offsets: Node | None) -> str:
        """A tensor whose descriptor names the scale, and any offset, of each entry of its first axis."""
        key = steps, self.tensor(scales), self.tensor(offsets) if offsets else None
        if key not in self._channelwise:
            # It is a tensor of its own, as other layers may read the same steps in other ways.
            if isinstance(steps, ir.Constant):
                name = self.define(f"{steps.name}__const", steps.type, steps.payload)
            else:
                name = self._copy("copy", steps, steps.type)
            self.network.tensors[name].quantize_by_channel(*key[1:])
            self._channelwise[key] = name
        return self._channelwise[key]

    def _copy(self, how: str, node: Node, type: ir.Type) -> str:
        """An internal layer that gives the node's values as another tensor."""
        layer = self.internal_name()
        copy = self.define(f"{layer}__res_0", type)
        self.add_layer(
            node, how, [self.tensor(node)], name=layer, outputs=(copy,), operation="", parameters={}
        )
        return copy


def importer(*kinds: type[Node]) -> Callable[[Import], Import]:
    def register(function: Import) -> Import:
        IMPORTERS.update({kind.__name__: function for kind in kinds})
        return function

    return register


def _plainly(type: str, kinds: str) -> None:
    """These kinds become a layer of this type, with their own operands and attributes."""
    IMPORTERS.update(dict.fromkeys(kinds.split(), lambda into, node: into.add_layer(node, type)))


_plainly("elementwise", "Add Sub Mul Div Pow Fmod Modulo Max Min Abs Neg Exp Log Sqrt Erf Select Clip")
_plainly("elementwise", "CmpEQ CmpNEQ CmpLT CmpLTE BatchedAdd")
_plainly("activation", "Relu PRelu Gelu Swish Sigmoid Tanh SoftPlus SoftMax LookupTable")
_plainly("matmul", "MatMul BatchMatMul")
_plainly("reduce", "BatchedReduceAdd BatchedReduceMean BatchedReduceMin BatchedReduceMax CumSum")
_plainly("select", "TopK ArgMax ArgMin")
_plainly("move", "Reshape Transpose Slice Concat Tile SpaceToDepth")
_plainly("index", "Gather ScatterData Embedding")
_plainly("normalize", "LayerNormalization")


@importer(ir.Save)
def _save(into: NnpiImporter, node: ir.Save) -> None:
    into.add_layer(node, "copy", outputs=(into.tensor(node.output),), operation="", parameters={})


@importer(ir.ConvertTo, ir.Quantize, ir.Dequantize, ir.RescaleQuantized)
def _convert(into: NnpiImporter, node: Node) -> None:
    into.add_layer(node, "convert", operation="")


@importer(ir.Splat)
def _splat(into: NnpiImporter, node: ir.Splat) -> None:
    stem, single = f"{INTERNAL}{into.name_of(node)}", node.type.with_dims()
    value = into.define(f"{stem}_Value", single, ir.Payload(reference.evaluate(ir.Splat(single, node.value))))
    into.add_layer(node, "move", [value], name=f"{stem}_Tile", operation="Broadcast", parameters={})


@importer(ir.FullyConnected)
def _fully_connected(into: NnpiImporter, node: ir.FullyConnected) -> None:
    into.add_layer(node, "fully_connected", operation="")


@importer(ir.RowwiseQuantizedFullyConnected)
def _rowwise_fully_connected(into: NnpiImporter, node: ir.RowwiseQuantizedFullyConnected) -> None:
    into.descriptor(node.bias).force_symlowp()
    inputs = (
        into.as_symlowp(node.input),
        into.by_channel(node.weights, node.scales, None),
        into.tensor(node.bias),
    )
    into.add_layer(node, "fully_connected", inputs, operation="")


@importer(ir.Convolution, ir.Convolution3D, ir.ChannelwiseQuantizedConvolution)
def _convolution(into: NnpiImporter, node: ir.Convolving) -> None:
    if isinstance(node, ir.ChannelwiseQuantizedConvolution):
        into.descriptor(node.bias).force_symlowp()
        image, filter = into.as_symlowp(node.input), into.by_channel(node.filter, node.scales, None)
    else:
        image, filter = into.tensor(node.input), into.tensor(node.filter)
    for name in (image, filter, into.tensor(node)):
        into.network.tensors[name].use_alternative_layout()
    into.add_layer(node, "convolution", (image, filter, into.tensor(node.bias)), operation="")


@importer(ir.MaxPool, ir.AvgPool, ir.ResizeNearest, ir.ROIAlign)
def _image(into: NnpiImporter, node: ir.Pool | ir.ResizeNearest | ir.ROIAlign) -> None:
    for each in (node.input, node):
        into.descriptor(each).use_alternative_layout()
    into.add_layer(node, "resize" if isinstance(node, ir.ResizeNearest) else "pool")


@importer(ir.BatchNormalization)
def _batch_normalization(into: NnpiImporter, node: ir.BatchNormalization) -> None:
    if (node.type.rank, node.axis) in ((4, 3), (5, 4), (2, 0)):
        for each in (node.input, node):
            into.descriptor(each).use_alternative_layout()
    into.add_layer(node, "normalize")


@importer(ir.SparseLengthsSum, ir.SparseLengthsWeightedSum, ir.EmbeddingBag)
@importer(ir.FusedRowwiseQuantizedSparseLengthsSum, ir.FusedRowwiseQuantizedSparseLengthsWeightedSum)
@importer(ir.RowwiseQuantizedSparseLengthsWeightedSum, ir.EmbeddingBagByteRowwiseOffsets)
def _lookup(into: NnpiImporter, node: ir.Bags) -> None:
    inputs = None
    if isinstance(node, ir.RowwiseQuantizedSparseLengthsWeightedSum):
        inputs = [into.by_channel(*node.tables), *map(into.tensor, node.operands[3:])]
    layer = into.add_layer(node, "lookup", inputs)
    is_marked = layer.parameters.pop("lengths_mode") is ir.LengthsMode.AllOne
    layer.parameters["length_type"] = Lengths.NNPI_LENGTH_VARIABLE
    if into.flags.specialize_all_one_sls and (is_marked or has_bags_of_one(node)):
        layer.parameters["length_type"] = Lengths.NNPI_LENGTH_ALL_ONE
        into.journal.acted(_SPECIALIZE_ALL_ONE_SLS, "imported lookups with bags of one as such")


def has_bags_of_one(node: ir.Bags) -> bool:
    """Whether that is certain. A model's mark alone does not make it so."""
    reads_inputs = any(isinstance(each, ir.Placeholder) for each in ir.post_order([node.bounds]))
    if reads_inputs or node.bag_count != node.indices.dims[0]:
        return False
    [bounds] = reference.evaluate_graph([node.bounds], {})
    ones = np.arange(node.bounds.dims[0]) if isinstance(node, ir.OffsetBags) else 1
    return bool((bounds == ones).all())
