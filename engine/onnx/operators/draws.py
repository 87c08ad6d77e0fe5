"""The random operators. `glowcfg.engine.onnx.random_keys` gives each its key, as a first input."""

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Dims, ElemKind, Node
from glowcfg.engine.onnx.operators import build, elementwise
from glowcfg.engine.onnx.operators.build import add, cast, less, less_equal, mul, widened
from glowcfg.engine.onnx.operators.registry import Converter, OperatorCall, converts, require
from glowcfg.engine.onnx.storage.tensors import element_code, element_kind
from glowcfg.errors import ModelError


def _draws(key: Node, dims: Dims, stream: int, kind: ElemKind, *, normal: bool) -> Node:
    require(kind.is_float, "the result must be floating-point")
    draws = ir.Random(key, dims, stream, normal)
    return cast(draws, kind) if kind is ElemKind.FLOAT64 else draws


def _normal(
    call: OperatorCall, key: Node, *, shape: Dims, dtype: int, mean: float, scale: float, stream: int
) -> Node:
    kind = element_kind(dtype)
    return cast(add(mul(_draws(key, shape, stream, kind, normal=True), scale), mean), kind)


def _uniform(
    call: OperatorCall, key: Node, *, shape: Dims, dtype: int, low: float, high: float, stream: int
) -> Node:
    kind = element_kind(dtype)
    shares = _draws(key, shape, stream, kind, normal=False)
    require(low <= high, f"low is {low}, which is above high")
    values = cast(add(mul(shares, high), mul(build.sub(1, shares), low)), kind)
    below_high = float(np.nextafter(*np.array([high, low]).astype(kind.dtype)))  # rounding could reach it
    return ir.Clip(values, low, below_high)


def _like(convert: Converter) -> Converter:
    def convert_like(call: OperatorCall, key: Node, x: Node, *, dtype: int = 0, **given: float) -> Node:
        result: Node = convert(call, key, shape=x.dims, dtype=dtype or element_code(x.type.kind), **given)
        return result

    return convert_like


def _happens(key: Node, chances: Node, stream: int) -> Node:
    """A chance of 1 is named, since a draw may round up to 1 in float16."""
    chances = widened(chances)
    draws = cast(ir.Random(key, chances.dims, stream), chances.type.kind)
    return ir.Or(less(draws, chances), less_equal(1, chances))


def _bernoulli(call: OperatorCall, key: Node, chances: Node, *, stream: int, dtype: int = 0) -> Node:
    return cast(_happens(key, chances, stream), element_kind(dtype) if dtype else chances.type.kind)


def _multinomial(
    call: OperatorCall, key: Node, logits: Node, *, dtype: int, sample_size: int, stream: int
) -> Node:
    """A sample is the number of classes whose chances, summed in turn, do not pass its draw."""
    require(logits.type.rank == 2 and logits.dims[1] > 0, "the input must be [batch, classes]")
    require(element_kind(dtype) in (ElemKind.INT32, ElemKind.INT64), "the result must be int32 or int64")
    batch, classes = logits.dims
    chances = ir.SoftMax(widened(logits), 1)
    sums = build.unsqueeze(ir.CumSum(chances, 1), 1)
    total = build.take_range(sums, 2, classes - 1, 1)
    draws = mul(cast(ir.Random(key, (batch, sample_size, 1), stream), sums.type.kind), total)
    is_passed = build.binary(ir.And, less_equal(sums, draws), less(sums, total))
    return cast(ir.BatchedReduceAdd(cast(is_passed, ElemKind.INT64), (2,)), element_kind(dtype))


def _dropout(
    call: OperatorCall, key: Node, x: Node, ratio: Node | None, training: Node, *, stream: int
) -> list[Node]:
    if not call.scalar(training):
        return elementwise.dropout(call, x)
    wide = widened(x)
    kept = build.sub(1, cast(build.reshape(ratio), wide.type.kind) if ratio else build.full(wide, 0.5, ()))
    is_kept = _happens(key, build.broadcast(kept, x.dims), stream)
    return [cast(build.where(is_kept, build.div(wide, kept), 0), x.type.kind), is_kept]


KEYED: dict[str, Converter] = {
    "Bernoulli": _bernoulli,
    "Dropout": _dropout,
    "Multinomial": _multinomial,
    "RandomNormal": _normal,
    "RandomNormalLike": _like(_normal),
    "RandomUniform": _uniform,
    "RandomUniformLike": _like(_uniform),
}


@converts(*KEYED.keys() - {"Dropout"})
def without_a_key(call: OperatorCall, *operands: Node, **attributes: object) -> Node:
    raise ModelError("a random operator is not supported inside SequenceMap, or a Scan of opset 8")
