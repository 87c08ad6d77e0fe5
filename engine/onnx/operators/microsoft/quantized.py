"""The operators of the domain com.microsoft that ONNX Runtime's quantizer writes."""

from collections.abc import Callable
from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.ir import Dims, Node
from glowcfg.engine.onnx.operators import build, recurrent, windows
from glowcfg.engine.onnx.operators.quantization import (
    dequantize_linear,
    integer_matmul,
    quantize_dynamically,
    quantize_linear,
    real,
    real_bias,
    stored,
)
from glowcfg.engine.onnx.operators.registry import Converter, OperatorCall, require
from glowcfg.engine.onnx.operators.vendor import converts_microsoft


def _unary(function: Callable[..., Node]) -> Converter:
    def convert(
        call: OperatorCall,
        x: Node,
        scale: Node,
        zero: Node | None,
        y_scale: Node,
        y_zero: Node | None = None,
        **given: Any,
    ) -> Node:
        return stored(call, function(call, real(call, x, scale, zero), **given), y_scale, y_zero, x)

    return convert


def _binary(kind: type[ir.Binary]) -> Converter:
    def convert(
        call: OperatorCall,
        a: Node,
        a_scale: Node,
        a_zero: Node | None,
        b: Node,
        b_scale: Node,
        b_zero: Node | None,
        y_scale: Node,
        y_zero: Node | None = None,
    ) -> Node:
        y = build.binary(kind, real(call, a, a_scale, a_zero), real(call, b, b_scale, b_zero))
        return stored(call, y, y_scale, y_zero, a)

    return convert


def _in_layout(
    pool: Callable[..., Node], call: OperatorCall, x: Node, channels_last: int, **geometry: Any
) -> Node:
    y = pool(call, build.move_axis(x, -1, 1) if channels_last else x, **geometry)
    return build.move_axis(y, 1, -1) if channels_last else y


def _global_average(call: OperatorCall, x: Node, *, channels_last: int = 0) -> Node:
    return _in_layout(windows.global_average_pool, call, x, channels_last)


def _average(
    call: OperatorCall, x: Node, *, kernel_shape: Dims, channels_last: int = 0, **given: Any
) -> Node:
    geometry = {"auto_pad": "NOTSET", "count_include_pad": 0, "kernel_shape": kernel_shape} | given
    return _in_layout(windows.average_pool, call, x, channels_last, **geometry)


def _softmax(call: OperatorCall, x: Node, *, opset: int, axis: int = -1) -> Node:
    axis = build.axis_of(axis, x.type.rank)
    return (
        ir.SoftMax(x, axis) if opset >= 13 else build.reshape(ir.SoftMax(build.flatten(x, axis), 1), *x.dims)
    )


converts_microsoft("QuantizeLinear")(quantize_linear)
converts_microsoft("DequantizeLinear")(dequantize_linear)
converts_microsoft("QLinearAdd")(_binary(ir.Add))
converts_microsoft("QLinearMul")(_binary(ir.Mul))
converts_microsoft("QLinearSigmoid")(_unary(lambda call, x: ir.Sigmoid(x)))
converts_microsoft("QLinearLeakyRelu")(_unary(lambda call, x, alpha=0.01: ir.LeakyRelu(x, float(alpha))))
converts_microsoft("QLinearGlobalAveragePool")(_unary(_global_average))
converts_microsoft("QLinearAveragePool")(_unary(_average))
converts_microsoft("QLinearSoftmax")(_unary(_softmax))


def _reals(call: OperatorCall, operands: tuple[Node, ...]) -> list[Node]:
    require(
        operands and len(operands) % 3 == 0 and all(operands), "each input needs a scale and a zero point"
    )
    return [real(call, *triple) for triple in zip(operands[::3], operands[1::3], operands[2::3], strict=True)]


@converts_microsoft("QLinearConcat")
def linear_concat(
    call: OperatorCall, y_scale: Node, y_zero: Node, first: Node, *rest: Any, axis: int
) -> Node:
    y = build.concat(_reals(call, (first, *rest)), build.axis_of(axis, first.type.rank))
    return stored(call, y, y_scale, y_zero, first)


@converts_microsoft("QLinearWhere")
def linear_where(call: OperatorCall, condition: Node, *operands: Any) -> Node:
    *branches, y_scale, y_zero = operands
    require(len(branches) == 6 and y_scale, "expected two inputs and the result, with scales and zero points")
    return stored(call, build.where(condition, *_reals(call, tuple(branches))), y_scale, y_zero, branches[0])


@converts_microsoft("QGemm")
def linear_gemm(
    call: OperatorCall,
    a: Node,
    a_scale: Node,
    a_zero: Node | None,
    b: Node,
    b_scale: Node,
    b_zero: Node | None = None,
    c: Node | None = None,
    y_scale: Node | None = None,
    y_zero: Node | None = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Node:
    require(a.type.rank == b.type.rank == 2, "the factors must be matrices")
    if alpha != 1:  # it scales the bias too, as a change of one factor's scale does
        value = build.uniform_value(a_scale)
        a_scale = build.mul(a_scale, alpha) if value is None else build.full(a_scale, value * alpha)
    lhs, rhs = real(call, a, a_scale, a_zero), real(call, b, b_scale, b_zero, axis=0 if transB else 1)
    lhs, rhs = (ir.Transpose(x, (1, 0)) if flips else x for x, flips in ((lhs, transA), (rhs, transB)))
    bias = real_bias(c, a_scale, b_scale) if c else build.full(lhs, 0, rhs.dims[1:])
    y: Node
    if bias.dims in (rhs.dims[1:], (1, rhs.dims[1])):
        y = ir.FullyConnected(lhs, rhs, build.reshape(bias, rhs.dims[1]))
    else:
        y = build.add(ir.MatMul(lhs, rhs), bias)
    return stored(call, y, y_scale, y_zero, a) if y_scale else y


@converts_microsoft("DynamicQuantizeLSTM")
def dynamic_lstm(
    call: OperatorCall, x: Node, weights: Node, recurrence: Node, *rest: Any, **given: Any
) -> list[Node]:
    """An LSTM with transposed integer weights, which quantizes the input of each product by its own range."""
    require(len(rest) == 9 and all(rest[5:]), "W and R each need a scale and a zero point")
    *optional, weight_scale, weight_zero, state_scale, state_zero = rest
    parameters = (weight_scale, weight_zero), (state_scale, state_zero)

    def dense(matrix: int, direction: int) -> recurrent.Dense:
        scale, zero = (build.take_one(each, 0, direction) for each in parameters[matrix])

        def product(input: Node, factor: Node, bias: Node) -> Node:
            steps, input_scale, input_zero = quantize_dynamically(call, input)
            sums = build.cast(integer_matmul(call, steps, factor, input_zero, zero), input.type.kind)
            return build.add(build.mul(sums, build.mul(input_scale, scale)), bias)

        return product

    matrices = (ir.Transpose(each, (0, 2, 1)) for each in (weights, recurrence))
    attributes: dict[str, Any] = {"direction": "forward", "input_forget": 0} | given
    return recurrent.lstm(call, x, *matrices, *optional, dense=dense, **attributes)
