"""Matrix products and Einsum."""

from collections import Counter
from math import prod
from string import ascii_letters

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.build import reshape
from glowcfg.engine.onnx.operators.registry import OperatorCall, converts, require


@converts("MatMul")
def matmul(call: OperatorCall, lhs: Node, rhs: Node) -> Node:
    if lhs.type.kind is ir.ElemKind.FLOAT16 and (weights := _unrounded_probabilities(lhs)):
        return build.cast(build.matmul(weights, build.widened(rhs)), lhs.type.kind)
    return build.matmul(lhs, rhs)


def _unrounded_probabilities(x: Node) -> Node | None:
    """Attention's weights stay float32 up to the product. Being at most 1, they hide no overflow."""
    match x:
        case ir.SoftMax(scores, axis):
            wide = ir.ConvertTo(scores, ir.ElemKind.FLOAT).named("", x.origins)
            return ir.SoftMax(wide, axis).named(x.name, x.origins)
        case ir.Select(masked, fill, ir.SoftMax() as rest) if weights := _unrounded_probabilities(rest):
            return ir.Select(masked, build.widened(fill), weights)
    return None


@converts("Gemm")
def gemm(
    call: OperatorCall,
    a: Node,
    b: Node,
    c: Node | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Node:
    require(b.type.rank == 2 and (a.type.rank == 2 or call.version >= 29), "the factors must be matrices")
    a = build.move_axis(a, -1, -2) if transA and a.type.rank > 1 else a
    b = ir.Transpose(b, (1, 0)) if transB else b
    columns = b.dims[1]
    if c is not None and alpha == beta == 1 and c.dims in ((columns,), (1, columns)):
        return reshape(ir.FullyConnected(build.flatten(a, -1), b, reshape(c, columns)), *a.dims[:-1], columns)
    product = build.matmul(a, b)
    terms = [(product, alpha)]
    if c is not None and beta != 0:
        terms.append((build.broadcast(c, product.dims), beta))
    is_exact = a.type.kind.is_float or all(factor.is_integer() for _, factor in terms)
    kind = a.type.kind if is_exact else ir.ElemKind.FLOAT64
    first, *rest = (build.scaled(build.cast(term, kind), factor) for term, factor in terms)
    return build.cast(ir.Add(first, *rest) if rest else first, a.type.kind)


@converts("Det")
def determinant(call: OperatorCall, x: Node) -> Node:
    return ir.Determinant(x)


@converts("Einsum")
def einsum(call: OperatorCall, *operands: Node, equation: str) -> Node:
    """Contracts from left to right, each pair as one batched matrix product."""
    terms, result = _parse(equation, operands)
    x, labels = _diagonal(operands[0], terms[0])
    for index in range(1, len(operands)):
        needed = result + "".join(terms[index + 1 :])
        x, labels = _contract(x, labels, *_diagonal(operands[index], terms[index]), needed)
    x, labels = _sum_out(x, labels, result)
    return build.transpose(x, *map(labels.index, result))


def _parse(equation: str, operands: tuple[Node, ...]) -> tuple[list[str], str]:
    """Each operand's labels and the result's, with a label of its own for each axis under an ellipsis."""
    left, arrow, result = "".join(equation.split()).partition("->")
    written = left.split(",")
    unsuited = f"the equation '{equation}' does not suit the operands"
    letters = (left + result).replace("...", "").replace(",", "")
    require(len(written) == len(operands) and set(letters) <= set(ascii_letters), unsuited)
    hidden = [
        each.type.rank - len(term.replace("...", "")) for term, each in zip(written, operands, strict=True)
    ]
    extra = "".join(chr(0x100 + axis) for axis in range(max(hidden)))
    terms = [
        term.replace("...", extra[len(extra) - count :]) for term, count in zip(written, hidden, strict=True)
    ]
    require([len(term) for term in terms] == [each.type.rank for each in operands], unsuited)
    if not arrow:
        result = "..." + "".join(sorted(label for label, count in Counter(letters).items() if count == 1))
    result = result.replace("...", extra)
    require(len(set(result)) == len(result) and set(result) <= set("".join(terms)), unsuited)
    return terms, result


def _diagonal(x: Node, labels: str) -> tuple[Node, str]:
    """The operand, with no label left that appears twice."""
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        pair = labels.index(repeated), labels.rindex(repeated)
        size = x.dims[pair[0]]
        require(size == x.dims[pair[1]], f"the axes labelled '{repeated}' must have one size")
        others = [axis for axis in range(len(labels)) if axis not in pair]
        moved = build.transpose(x, *others, *pair)
        flat = reshape(moved, *moved.dims[:-2], size * size)
        x = ir.Gather(flat, build.mul(build.positions(size), size + 1), len(others))
        labels = "".join(labels[axis] for axis in others) + repeated
    return x, labels


def _sum_out(x: Node, labels: str, needed: str) -> tuple[Node, str]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    kept = "".join(label for label in labels if label in needed)
    return build.reduce(ir.BatchedReduceAdd, x, axes, keepdims=False), kept


def _contract(lhs: Node, left: str, rhs: Node, right: str, needed: str) -> tuple[Node, str]:
    lhs, left = _sum_out(lhs, left, needed + right)
    rhs, right = _sum_out(rhs, right, needed + left)
    sizes = dict(zip(left, lhs.dims, strict=True))
    for label, size in zip(right, rhs.dims, strict=True):
        (sizes[label],) = build.common_dims((sizes.get(label, 1),), (size,))
    batch = [label for label in left if label in right and label in needed]
    summed = [label for label in left if label in right and label not in needed]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]

    def as_matrices(x: Node, labels: str, *groups: list[str]) -> Node:
        spread = build.broadcast(x, tuple(sizes[label] for label in labels))
        moved = build.transpose(spread, *(labels.index(label) for group in groups for label in group))
        return reshape(moved, *(prod(sizes[label] for label in group) for group in groups))

    factors = as_matrices(lhs, left, batch, rows, summed), as_matrices(rhs, right, batch, summed, columns)
    labels = "".join(batch + rows + columns)
    product = build.matmul(*factors) if summed else build.mul(*factors)
    return reshape(product, *(sizes[label] for label in labels)), labels
