"""A loop runs a plan of its own for each trip."""

from collections.abc import Sequence
from functools import partial

from glowcfg.engine import ir, symbolic
from glowcfg.engine.backends.cpu.builder import Builder, emit
from glowcfg.engine.backends.cpu.plan import PythonStep, Routine, Template
from glowcfg.engine.backends.cpu.target import TARGET
from glowcfg.engine.backends.cpu.translation import build_template
from glowcfg.engine.backends.cpu.views import View
from glowcfg.engine.backends.processor import Processor
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.ir import Array
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import optimize, specialize
from glowcfg.engine.reference.repetition import repeat

_MATMUL_PRECISION = flag_key("cpu.matmul_precision")


@emit.register
def _recurrence(node: ir.Recurrence, plan: Builder, *operands: View) -> tuple[View, ...]:
    """Weights go into the body, so that they are packed once."""
    weights = {each for each in node.captured if isinstance(each, ir.Constant)}
    first = len(node.initial) + len(node.sequences)
    is_weight = [at >= first and each in weights for at, each in enumerate(node.operands)]
    stand_ins = [
        operand if is_weight[at] else ir.Placeholder(parameter.type).named(f"in{at}")
        for at, (operand, parameter) in enumerate(zip(node.operands, node.body.parameters, strict=True))
    ]
    body = _compiled(node.body, stand_ins, plan.processor)
    symbolic.attribute_to(node)
    given = [
        View.fresh(view.dtype, (0,)) if is_weight[at] else plan.dense(view)
        for at, view in enumerate(operands)
    ]
    results = tuple(View.fresh(each.dtype, each.dims) for each in node.infer_results())
    operations = node.trips * sum(operations for _, operations, _ in body.costs)
    plan.steps.append(PythonStep(node, given, results, partial(_routine, node, body), "loop", operations))
    return results


def _compiled(body: ir.Body, stand_ins: Sequence[ir.Node], processor: Processor) -> Template:
    function = ir.Module().create_function("body")
    copies = ir.copy_nodes(body.nodes, dict(zip(body.parameters, stand_ins, strict=True)))
    for at, result in enumerate(body.nodes):
        function.save(copies[result], f"out{at}")
    config = GlowConfig({_MATMUL_PRECISION: "bf16" if processor.multiplies_in_bf16 else "fp32"})
    optimize(function, config, TARGET, Journal())
    specialize(function, config, TARGET, Journal())
    return build_template(function, processor)


def _routine(node: ir.Recurrence, body: Template, sizes: symbolic.Valuation) -> Routine:
    plan = body.at(sizes)
    inputs, outputs = (
        [f"{end}{at}" for at in range(len(nodes))]
        for end, nodes in (("in", node.operands), ("out", node.body.nodes))
    )

    def trip(values: Sequence[Array]) -> list[Array]:
        results = plan.run(dict(zip(inputs, values, strict=True)))
        return [results[name] for name in outputs]

    return partial(repeat, node, trip)
