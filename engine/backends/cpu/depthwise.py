"""A convolution and the depthwise one that reads it, as one kernel call: the pass, and its step."""

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder, emit
from glowcfg.engine.backends.cpu.fused_nodes import Fused
from glowcfg.engine.backends.cpu.instructions import Instruction, float_instruction, own_activation
from glowcfg.engine.backends.cpu.recognition import is_float32
from glowcfg.engine.backends.cpu.steps.factors import describe
from glowcfg.engine.backends.cpu.steps.sliding import can_slide, slide
from glowcfg.engine.backends.cpu.steps.windows import convolution_factors
from glowcfg.engine.backends.cpu.views import View
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.driver import Context, new_pass, sweep

FUSE_DEPTHWISE = new_pass("FuseDepthwise")

_SHALLOW = 64


@ir.op
class FusedDepthwise(Fused):
    """A convolution, then a depthwise one. An activation may follow each."""


@sweep(FUSE_DEPTHWISE)
def fuse_expansion(context: Context) -> int:
    """The wide tensor between the two is made a few rows at a time, and never leaves the cache."""
    if context.config.cpu.matmul_precision != "fp32":
        return 0
    fused = 0
    for first in context.function.of_kind(ir.Convolution):
        if not (_is_plain(first) and first.group == 1 and _is_mostly_output(first)):
            continue
        expanding = _with_activation(first, context)
        if not context.has_one_use(expanding[-1]):
            continue
        [second] = context.users(expanding[-1])
        if not isinstance(second, ir.Convolution) or second.input is not expanding[-1]:
            continue
        if _is_plain(second) and can_slide(second):
            chain = expanding + _with_activation(second, context)
            context.function.replace(chain[-1], FusedDepthwise.of(chain))
            fused += 1
    return fused


def _is_plain(node: ir.Convolution) -> bool:
    return type(node) is ir.Convolution and all(map(is_float32, (node, *node.operands)))


def _is_mostly_output(node: ir.Convolution) -> bool:
    """The kernel reads the input again for each panel of channels, which a deep product does not repay."""
    depth = node.window.taps * node.input.dims[-1]
    return depth <= _SHALLOW or depth < node.dims[-1]


def _with_activation(node: ir.Convolution, context: Context) -> list[Node]:
    if node.activation is ir.FusedActivation.NONE and context.has_one_use(node):
        [user] = context.users(node)
        if isinstance(user, ir.Unary) and is_float32(user) and float_instruction(user):
            return [node, user]
    return [node]


def _activation(node: ir.Convolution, last: Node) -> Instruction:
    """`last` is the convolution itself, or the activation after it."""
    return float_instruction(last) or own_activation(node)


@emit.register
def _expand_and_slide(node: FusedDepthwise, plan: Builder, *operands: View) -> View:
    views = dict(zip(node.body.parameters, operands, strict=True))
    first, second = (each for each in node.body.nodes if isinstance(each, ir.Convolution))
    # The kernel puts its own rows in place of these.
    expanded = View.fresh(first.type.dtype, first.dims)
    factors = convolution_factors(plan, first.window, 1, views[first.input], views[first.filter], expanded)
    product = describe(plan, factors)
    product.gemm.update(
        c=None,
        c_batches=None,
        c_rows=None,
        bias=plan.dense(views[first.bias]),
        activation=_activation(first, second.input),
    )
    activation = _activation(second, node.body.nodes[-1])
    return slide(second, plan, product, views[second.filter], views[second.bias], activation)
