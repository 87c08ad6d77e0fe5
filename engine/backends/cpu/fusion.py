"""Passes that join nodes into one kernel call, so that the values between them are never stored."""

from bisect import bisect_left
from collections.abc import Sequence
from heapq import heappop, heappush

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.fused_nodes import Fused, FusedElementwise, FusedIntegerProduct, FusedProduct
from glowcfg.engine.backends.cpu.instructions import float_instruction, program_for
from glowcfg.engine.backends.cpu.recognition import is_float32, is_same_in_each_row
from glowcfg.engine.backends.cpu.steps.blocks import FusedBlockProduct
from glowcfg.engine.backends.cpu.steps.sliding import is_depthwise
from glowcfg.engine.backends.native import lib
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.driver import Context, new_pass, sweep

FUSE_EPILOGUE = new_pass("FuseEpilogue")
FUSE_ELEMENTWISE = new_pass("FuseElementwise")


@sweep(FUSE_EPILOGUE)
def fuse_residual_and_activation(context: Context) -> int:
    """A product adds a residual and applies an activation while its results are still in registers."""
    fused = 0
    for product in context.function.of_kind(ir.MatMul, ir.BatchMatMul, ir.FullyConnected, ir.Convolving):
        is_activated = (
            isinstance(product, ir.Convolving) and product.activation is not ir.FusedActivation.NONE
        )
        if is_activated or not all(map(is_float32, (product, *product.operands))):
            continue
        if len(chain := _with_epilogue([product], context)) > 1:
            context.function.replace(chain[-1], FusedProduct.of(chain))
            fused += 1
    return fused


@sweep(FUSE_EPILOGUE)
def fuse_scaling_to_floats(context: Context) -> int:
    """So does an integer product whose sums are scaled to float32, as in dynamic quantization."""
    fused = 0
    for product in context.function.of_kind(ir.IntegerMatMul):
        converting, columns = _next_use(product, context), product.dims[-1]
        if not (converting and isinstance(converting[-1], ir.ConvertTo) and is_float32(converting[-1])):
            continue
        scaling = _by_columns(ir.Mul, converting[-1], columns, context)
        if not scaling or not all(operand.type.size for operand in product.operands):
            continue
        adding = _by_columns(ir.Add, scaling[-1], columns, context)
        whole = Fused.of(chain := _with_epilogue([product, *converting, *scaling, *adding], context))
        context.function.replace(chain[-1], FusedIntegerProduct(whole.inputs, whole.body, bool(adding)))
        fused += 1
    return fused


@sweep(FUSE_EPILOGUE)
def fuse_after_blocks(context: Context) -> int:
    """So does a product with weights in blocks, which also adds its bias then."""
    fused = 0
    for product in filter(is_float32, context.function.of_kind(ir.BlockQuantizedMatMul)):
        adding = _by_columns(ir.Add, product, product.dims[1], context)
        if len(chain := _with_epilogue([product, *adding], context)) > 1:
            whole = Fused.of(chain)
            context.function.replace(chain[-1], FusedBlockProduct(whole.inputs, whole.body, bool(adding)))
            fused += 1
    return fused


def _with_epilogue(chain: list[Node], context: Context) -> list[Node]:
    if not is_depthwise(chain[0]) and _adds_residual(following := _next_use(chain[-1], context)):
        chain = chain + following
    return chain + following if _activates(following := _next_use(chain[-1], context)) else chain


def _by_columns(kind: type[ir.Add | ir.Mul], node: Node, columns: int, context: Context) -> list[Node]:
    """The way to the next use, if that is of this kind and its other operand is the same for each row."""
    path = [node, *_next_use(node, context)]
    if len(path) < 2 or not isinstance(path[-1], kind):
        return []
    others = (each for each in path[-1].operands if each is not path[-2])
    return path[1:] if any(is_same_in_each_row(each, columns) for each in others) else []


def _next_use(node: Node, context: Context) -> list[Node]:
    """The only node that reads this value, after any reshapes on the way to it. Empty if there are more."""
    path: list[Node] = []
    while context.has_one_use(node):
        [node] = context.users(node)
        path.append(node)
        if not isinstance(node, ir.Reshape):
            return path
    return []


def _adds_residual(path: list[Node]) -> bool:
    if not path or not isinstance(path[-1], ir.Add):
        return False
    return not any(isinstance(operand, ir.Broadcast | ir.Splat) for operand in path[-1].operands)


def _activates(path: list[Node]) -> bool:
    return bool(path) and isinstance(path[-1], ir.Unary) and float_instruction(path[-1]) is not None


@sweep(FUSE_ELEMENTWISE)
def fuse_elementwise_groups(context: Context) -> int:
    """An element-wise node takes in those that only it, or its group, reads."""
    function, fused = context.function, 0
    order = function.in_order()
    position = {node: index for index, node in enumerate(order)}
    for root in reversed(order):
        is_root = root in function and isinstance(root, ir.Elementwise)
        if is_root and len(group := _grow(root, order, position, context)) > 1:
            function.replace(root, FusedElementwise.of(group))
            fused += 1
    return fused


def _grow(root: Node, order: Sequence[Node], position: dict[Node, int], context: Context) -> list[Node]:
    """Candidates are tried last first, so that all of one's users have had their turn before it."""
    taken: list[Node] = []
    candidates = [-position[root]]
    while candidates and len(taken) < lib.GC_MAX_SLOTS:
        node = order[-heappop(candidates)]
        if not isinstance(node, ir.Elementwise | ir.Reshape) or node in taken:
            continue
        if (node is root or all(user in taken for user in context.users(node))) and _fits([node]):
            taken.append(node)
            for operand in node.operands:
                heappush(candidates, -position[operand])
    group = _as_group(taken)
    if len(group) < 2 or _fits(group):
        return group
    too_many = bisect_left(range(len(taken)), True, 1, key=lambda count: not _fits(_as_group(taken[:count])))
    return _as_group(taken[: too_many - 1])


def _as_group(taken: list[Node]) -> list[Node]:
    """Operands first. A reshape is only worth keeping for the sake of what lies beneath it."""
    group: list[Node] = []
    for node in reversed(taken):
        if not isinstance(node, ir.Reshape) or node.input in group:
            group.append(node)
    return group


def _fits(group: list[Node]) -> bool:
    inputs = dict.fromkeys(operand for node in group for operand in node.operands if operand not in group)
    return program_for(group, list(inputs)) is not None
