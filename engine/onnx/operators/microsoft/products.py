"""ONNX Runtime's products and convolutions that take in a transposition, an activation or a scale."""

from collections.abc import Callable
from functools import partial

from glowcfg.engine import ir
from glowcfg.engine.ir import Dims, ElemKind, Node
from glowcfg.engine.onnx.operators import build, elementwise, products, windows
from glowcfg.engine.onnx.operators.build import add, cast, mul
from glowcfg.engine.onnx.operators.quantization import integer_matmul, quantize_dynamically
from glowcfg.engine.onnx.operators.registry import OperatorCall, choose, require
from glowcfg.engine.onnx.operators.vendor import converts_microsoft, require_dims

#: Each takes the value, and then its own parameters in the order in which ONNX lists them.
_ACTIVATIONS: dict[str, tuple[int, Callable[..., Node]]] = {
    "Relu": (0, lambda call, x: ir.Relu(x)),
    "Sigmoid": (0, lambda call, x: ir.Sigmoid(x)),
    "Tanh": (0, lambda call, x: ir.Tanh(x)),
    "HardSwish": (0, lambda call, x: ir.HardSwish(x)),
    "Softplus": (0, lambda call, x: ir.SoftPlus(x)),
    "Softsign": (0, lambda call, x: build.div(x, add(ir.Abs(x), 1))),
    "LeakyRelu": (1, lambda call, x, alpha: ir.LeakyRelu(x, alpha)),
    "Elu": (1, lambda call, x, alpha: elementwise.elu(call, x, alpha=alpha)),
    "ThresholdedRelu": (1, lambda call, x, alpha: build.where(build.less(alpha, x), x, 0)),
    "Clip": (2, elementwise.clip),
    "HardSigmoid": (
        2,
        lambda call, x, alpha, beta: elementwise.hard_sigmoid(call, x, alpha=alpha, beta=beta),
    ),
    "Selu": (2, lambda call, x, alpha, gamma: elementwise.selu(call, x, alpha=alpha, gamma=gamma)),
    "ScaledTanh": (2, lambda call, x, alpha, beta: mul(ir.Tanh(mul(x, beta)), alpha)),
    "ParametricSoftplus": (2, lambda call, x, alpha, beta: mul(ir.SoftPlus(mul(x, beta)), alpha)),
}


def _activated(call: OperatorCall, x: Node, activation: str, parameters: tuple[float, ...]) -> Node:
    count, function = choose("activation", activation, _ACTIVATIONS) if activation else (0, None)
    subject = f"the activation {activation}" if activation else "a node without an activation"
    require(len(parameters) == count, f"{subject} takes {count} parameters, but has {len(parameters)}")
    return function(call, x, *parameters) if function else x


@converts_microsoft("FusedMatMul", "TransposeMatMul")
def fused_matmul(
    call: OperatorCall,
    a: Node,
    b: Node,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Node:
    if transBatchA or transBatchB:
        require(a.type.rank == b.type.rank > 2, "transposed batches need factors of one rank, at least 3")

    def factor(x: Node, transposes: int, has_rows_first: int) -> Node:
        x = build.move_axis(x, 0, -2) if has_rows_first else x
        return build.move_axis(x, -1, -2) if transposes and x.type.rank > 1 else x

    lhs, rhs = factor(a, transA, transBatchA), factor(b, transB, transBatchB)
    if alpha == 1:
        return products.matmul(call, lhs, rhs)
    # The product may be too large for a short float until it is scaled.
    return cast(mul(build.matmul(build.widened(lhs), build.widened(rhs)), alpha), a.type.kind)


@converts_microsoft("FusedGemm")
def fused_gemm(
    call: OperatorCall,
    a: Node,
    b: Node,
    c: Node | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
) -> Node:
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    parameters = {name: value for name, value in given.items() if value is not None}
    expected = ["alpha", "gamma" if activation == "Selu" else "beta"][: len(parameters)]
    require(list(parameters) == expected, f"{activation} does not take {' and '.join(parameters)}")
    y = products.gemm(call, a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return _activated(call, y, activation, tuple(parameters.values()))


@converts_microsoft("FusedConv")
def fused_convolution(
    call: OperatorCall,
    x: Node,
    weights: Node,
    bias: Node | None = None,
    residual: Node | None = None,
    *,
    activation: str = "",
    activation_params: tuple[float, ...] = (),
    auto_pad: str = "NOTSET",
    dilations: Dims = (),
    group: int = 1,
    kernel_shape: Dims = (),
    pads: Dims = (),
    strides: Dims = (),
) -> Node:
    convolve = partial(windows.convolution, group=group, kernel_shape=kernel_shape, auto_pad=auto_pad)
    y = convolve(call, x, weights, bias, dilations=dilations, pads=pads, strides=strides)
    require_dims("Z", residual, y.dims)
    return _activated(call, add(y, residual) if residual else y, activation, activation_params)


@converts_microsoft("MatMulIntegerToFloat")
def integer_matmul_to_float(
    call: OperatorCall,
    a: Node,
    b: Node,
    a_scale: Node,
    b_scale: Node,
    a_zero: Node | None = None,
    b_zero: Node | None = None,
    bias: Node | None = None,
) -> Node:
    require(a.dims and b.dims, "a scalar is not a matrix")
    columns = (b.dims[-1],) if b.type.rank > 1 else ()
    for name, operand in (("b_scale", b_scale), ("b_zero_point", b_zero)):
        require_dims(name, operand, (), (1,), columns, (*b.dims[:-2], 1, *columns))
    require_dims("a_zero_point", a_zero, (), (1,))
    require_dims("the bias", bias, columns)
    sums = cast(integer_matmul(call, a, b, a_zero, b_zero), ElemKind.FLOAT)
    # ONNX Runtime's optimizer may swap the two scales, so either can be the one for each column.
    y = mul(sums, mul(build.widened(a_scale), build.widened(b_scale)))
    require(y.type.size == sums.type.size, "the scales must broadcast to the product")
    y = build.reshape(y, *sums.dims)
    return cast(add(y, build.widened(bias)) if bias else y, a_scale.type.kind)


@converts_microsoft("DynamicQuantizeMatMul")
def dynamically_quantized_matmul(
    call: OperatorCall, a: Node, b: Node, b_scale: Node, b_zero: Node | None = None, bias: Node | None = None
) -> Node:
    steps, scale, zero = quantize_dynamically(call, a)
    return integer_matmul_to_float(call, steps, b, scale, b_scale, zero, b_zero, bias)
