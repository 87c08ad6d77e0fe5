"""The emulated Habana card: float32 and 8-bit arithmetic, with no float16."""

from glowcfg.engine import ir
from glowcfg.engine.backends.accelerator import Accelerator, operators
from glowcfg.engine.backends.backend import NO_HINTS, DeviceKind, Executable, Hints, Performance
from glowcfg.engine.flags import flag_key
from glowcfg.engine.forks import cached_property
from glowcfg.engine.ir import ElemKind
from glowcfg.engine.passes import Target

_FLOAT = (ElemKind.FLOAT,)
_REAL = (ElemKind.FLOAT, ElemKind.INT8Q)
_NUMBERS = (*_REAL, ElemKind.INT32, ElemKind.INT64)
_BYTES = (ElemKind.INT8, ElemKind.UINT8)
_FUSED = (ElemKind.UINT8_FUSED,)
_ALL = (*_NUMBERS, *_FUSED, *_BYTES, ElemKind.INT32Q, ElemKind.BOOL)


class HabanaBackend(Accelerator):
    kind = DeviceKind(
        "Habana",
        flag_key("runtime.habana_memory"),
        default_memory=7 * 2**30,
        takes_zero_memory=True,  # as in Glow
        performance=Performance(sram_bytes=50 * 2**20, operations=0.45 * 2**40, dram_bandwidth=30 * 2**30),
    )
    element_kinds = _ALL
    operators = operators(
        (_ALL, "Save Splat Reshape Transpose Slice Concat Tile Gather"),
        (_ALL, "ConvertTo Quantize Dequantize RescaleQuantized"),
        (_NUMBERS, "Add Sub Mul Div Max Min Neg Abs Select CmpEQ CmpNEQ CmpLT CmpLTE ArgMax"),
        (_NUMBERS, "ArgMin BatchedReduceAdd BatchedReduceMin BatchedReduceMax"),
        (_BYTES, "IntegerMatMul"),
        (_REAL, "Convolution FullyConnected MatMul BatchMatMul MaxPool AvgPool BatchedAdd Relu"),
        (_REAL, "Sigmoid Tanh SoftMax ChannelwiseQuantizedConvolution RowwiseQuantizedFullyConnected"),
        (_FLOAT, "Exp Log Pow Sqrt Erf Floor Ceil Round ConvTranspose"),
        (_FLOAT, "SparseLengthsSum SparseLengthsWeightedSum EmbeddingBag"),
        (_FUSED, "FusedRowwiseQuantizedSparseLengthsSum FusedRowwiseQuantizedSparseLengthsWeightedSum"),
        (_FUSED, "EmbeddingBagByteRowwiseOffsets"),
    )

    @cached_property
    def target(self) -> Target:
        return Target(self.kind.name, self.lacks, lambda _, activation: isinstance(activation, ir.Relu))

    def compile(self, function: ir.Function, hints: Hints = NO_HINTS) -> Executable:
        self.check(function)
        return self.on_kernels(function.clone(function.name, ir.Module()))

    def takes_partial(self, function: ir.Function, input: ir.Placeholder) -> bool:
        return True
