"""Matrix products, and the one way to the kernel that convolutions take too."""

from dataclasses import dataclass
from functools import singledispatch

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder, emit
from glowcfg.engine.backends.cpu.fused import FusedProduct
from glowcfg.engine.backends.cpu.instructions import Instruction, float_instruction
from glowcfg.engine.backends.cpu.processor import Processor
from glowcfg.engine.backends.cpu.views import View, offsets

_BLOCK_DEPTH = 512  # of one panel, which then stays in the second-level cache
_BLOCK_FLOATS = 64 * 1024  # of the left factor's rows, which stay there beside it
_UNITS_PER_THREAD = 8
_LANES_PER_ELEMENT = 16  # multiply-adds that take about as long as an element of any other kernel


@dataclass(frozen=True)
class Epilogue:
    """What happens to a product before it is stored: `activation(product + residual)`."""

    residual: View | None = None
    activation: Instruction | None = None


@singledispatch
def emit_product(node: ir.Node, plan: Builder, epilogue: Epilogue, *operands: View) -> View:
    """Like `emit`, for a float32 node that can take an epilogue. The result is dense."""
    raise NotImplementedError(node.kind)


@emit.register
def _plain(
    node: ir.MatMul | ir.BatchMatMul | ir.FullyConnected | ir.Convolving, plan: Builder, *operands: View
) -> View | None:
    return emit_product(node, plan, Epilogue(), *operands) if node.type.kind is ir.ElemKind.FLOAT else None


@emit.register
def _fused(node: FusedProduct, plan: Builder, *operands: View) -> View:
    views = dict(zip(node.body.parameters, operands, strict=True))
    product, *rest = node.body.nodes
    residual = next((views[each] for part in rest for each in part.operands if each in views), None)
    activation = next((float_instruction(part) for part in rest if isinstance(part, ir.Unary)), None)
    epilogue = Epilogue(residual and plan.dense(residual), activation)
    result = emit_product(product, plan, epilogue, *(views[each] for each in product.operands))
    return plan.reshaped(result, node.dims)


@emit_product.register
def _product(
    node: ir.MatMul | ir.BatchMatMul | ir.FullyConnected,
    plan: Builder,
    epilogue: Epilogue,
    lhs: View,
    rhs: View,
    bias: View | None = None,
) -> View:
    result = View.fresh(node.type.dtype, node.dims)
    a, b, c = (view if len(view.axes) == 3 else view.grouped([], [0], [1]) for view in (lhs, rhs, result))
    if a.strides[2] not in (0, 1):
        a = plan.dense(a)
    multiply(plan, a, b, c, bias, epilogue)
    return result


def multiply(plan: Builder, a: View, b: View, c: View, bias: View | None, epilogue: Epilogue) -> None:
    """Fills `c` [batch, m, n] from `a` [batch, m, k], `b` [batch, k, n] and `bias` [batch * n].

    Each row of `c` is contiguous, and a residual lies in its buffer as `c` does in its own.
    """
    (batches, m, k), n = a.dims, c.dims[2]
    is_contiguous = a.strides[2] == 1
    depth, taps = (a.axes[2][-1][0], a.axes[2][:-1]) if is_contiguous else (1, a.axes[2])
    rows, columns = _block(plan.processor, batches, m, n, k // depth, depth)
    residual = epilogue.residual and epilogue.residual.with_axes(*c.axes, shift=c.offset)
    plan.call(
        "gemm",
        batches * _pieces(m, rows) * _pieces(n, columns),
        _pieces(rows * columns * k, _LANES_PER_ELEMENT),
        a=a,
        b=_packed(plan, b),
        bias=bias and plan.dense(bias),
        residual=residual,
        c=c,
        m=m,
        n=n,
        taps=k // depth,
        depth=depth,
        a_batches=offsets(a.axes[0]),
        a_rows=offsets(a.axes[1]),
        a_taps=offsets(taps),
        c_batches=offsets(c.axes[0]),
        c_rows=offsets(c.axes[1]),
        block_rows=rows,
        block_columns=columns,
        block_depth=_pieces(k, _pieces(k, _BLOCK_DEPTH)),
        columns_first=n * k > m * k // (k // depth),
        activation=epilogue.activation,
    )


def _pieces(total: int, size: int) -> int:
    return -(-total // size)


def _block(processor: Processor, batches: int, m: int, n: int, taps: int, depth: int) -> tuple[int, int]:
    """The rows and columns of one unit: what the cache holds, cut further until each thread has several."""
    tile = processor.tile
    down = _pieces(m, max(_BLOCK_FLOATS // min(taps * depth, _BLOCK_DEPTH * 2), 8 * tile.rows))
    wanted = processor.threads * _UNITS_PER_THREAD if processor.threads > 1 else 1
    panels = _pieces(n, tile.columns)
    across = min(panels, _pieces(wanted, batches * down))
    if batches * down * across < wanted:
        down = max(down, min(_pieces(wanted, batches * across), m // (4 * tile.rows)))
    return _pieces(_pieces(m, down), tile.rows) * tile.rows, panels // across * tile.columns


def _packed(plan: Builder, b: View) -> View:
    if len(b.axes[2]) > 1:
        b = plan.dense(b)
    batches, k, n = b.dims
    tile = plan.processor.tile

    def pack(plan: Builder, source: View, packed: View) -> None:
        plan.call(
            "pack",
            batches * _pieces(n, tile.columns),
            k * min(n, tile.columns),
            source=source,
            packed=packed,
            k=k,
            n=n,
            column_stride=source.strides[2],
            batches=offsets(source.axes[0]),
            rows=offsets(source.axes[1]),
        )

    return plan.derive(b, "packed", (batches, k, _pieces(n, tile.lanes) * tile.lanes), pack)
