"""A seed's model, and inputs for it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from math import prod
from pkgutil import iter_modules

import numpy as np
import onnx
from onnx import helper, numpy_helper

from glowcfg.engine import ir
from tests.engine.passes import cases
from tests.engine.passes.cases.table import CASES
from tests.engine.passes.random_graphs import GraphMaker
from tests.engine.runtime.support import from_nodes
from tests.fuzz.graphs import patterns
from tests.fuzz.graphs.builder import BOOL, FLOATS, INTEGERS, Builder, Unfit, code
from tests.fuzz.graphs.quantized_models import quantized_model
from tests.fuzz.graphs.scaling import ill_scaled

for _module in iter_modules(cases.__path__):
    import_module(f"{cases.__name__}.{_module.name}")


@dataclass(frozen=True)
class Sample:
    model: onnx.ModelProto
    batches: list  # the first has the shapes that the graph was built for; a later one may not suit it
    is_standard: bool = True  # or else it is in Glow's operators
    passes: tuple = ()  # that it was made for
    flags: dict = field(default_factory=dict)
    ill_scaled: list = field(default_factory=list)  # more batches, on which ONNX Runtime is no oracle
    has_peer: bool = True  # or else it is none on any batch
    varies: bool = False  # its batches are of several sizes


def sample(seed):
    g = Builder(seed)
    if seed % 8 == 5:
        model, batch = quantized_model(g)
        return Sample(model, [batch])
    if seed % 1000 == 999:
        return _with_a_tiny_scale(g)
    drawn = _well_scaled(g, seed)
    spoilt = ill_scaled(g.random, drawn.batches[0])
    return replace(drawn, ill_scaled=[spoilt]) if spoilt else drawn


def _well_scaled(g, seed):
    if g.chance(0.9):
        return _standard(g, keeps_dead_nodes=seed % 10 == 0)
    if g.chance(0.3):
        return _in_glows_operators(g, GraphMaker(seed).outputs())
    name = g.pick(*sorted({case.name for case in CASES}))
    alike = [case for case in CASES if case.name == name]
    case = g.pick(*alike, *(case for case in alike if case.becomes))
    return replace(_in_glows_operators(g, case.outputs), passes=(case.name,), flags=case.flags)


def _with_a_tiny_scale(g):
    """float16 loses such a scale. Random graphs hardly ever have one."""
    x = ir.Placeholder(ir.Type(ir.ElemKind.FLOAT, (g.size(),))).named("x")
    steps = ir.Quantize(x, ir.Quantization(ir.ElemKind.INT8Q, 1e-6, 0))
    drawn = _in_glows_operators(g, [ir.Dequantize(steps)])
    return replace(drawn, passes=("ReplaceZeroScaleFP16QuantNodes",), flags={"fp16.convert_to_fp16": True})


def _in_glows_operators(g, outputs):
    """For the passes on kinds that no ONNX operator becomes."""
    model = from_nodes(**{f"out{number}": node for number, node in enumerate(outputs)})
    given = [node for node in ir.post_order(outputs) if isinstance(node, ir.Placeholder)]
    return Sample(model, [{node.name: g.array(node.type.dtype, node.dims) for node in given}], False)


def _standard(g, keeps_dead_nodes):
    dims = [g.size() for _ in range(g.pick(0, 1, 2, 2, 2, 3, 3, 4, 4, 4, 4, 5))]
    while prod(dims) > 0.15 * g.max_size:
        dims[dims.index(max(dims))] //= 4
    if dims and g.chance(0.04):
        dims[g.below(len(dims))] = 0
    made = [g.input(g.pick(*FLOATS, *INTEGERS, BOOL) if g.chance(0.25) else np.float32, dims)]
    # A few kinds of step for each graph, so that they meet often enough to form longer patterns.
    steps = g.random.choices(patterns.operators.STEPS, k=2 + g.below(5))
    for _ in range(3 + g.below(8)):
        with suppress(Unfit):
            made.append(g.pick(*steps)(g, made[-1] if g.chance(0.8) else g.pick(*made)))
    inner = [
        name for node in needed(g.nodes, [made[-1].name]) for name in (*node.input, *node.output) if name
    ]
    others = (g.pick(*inner, *(each.name for each in made)) for _ in range(g.pick(0, 0, 1, 2)))
    outputs = list(dict.fromkeys([made[-1].name, *others]))

    nodes = g.nodes if keeps_dead_nodes else needed(g.nodes, outputs)
    read = {*outputs, *(name for node in nodes for name in node.input)}
    batch = {name: array for name, array in g.inputs.items() if name in read}
    declared = {name: list(array.shape) for name, array in batch.items()}
    batches = [batch]
    if dims and g.chance(0.2):
        varied = g.pick(dims[0], g.pick(*dims))
        declared = {
            name: ["N" if size == varied else size for size in each] for name, each in declared.items()
        }
        batches += [_resized(batch, varied, g.pick(1, g.size()), g.max_size), batch]
    if g.chance(0.2):
        batches = [{name: _with_extremes(g, array) for name, array in each.items()} for each in batches]
    graph = helper.make_graph(
        nodes,
        "random",
        [helper.make_tensor_value_info(name, code(batch[name].dtype), declared[name]) for name in batch],
        [declare(name, g.values[name].dtype, g.values[name].rank) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in g.constants.items() if name in read],
    )
    return Sample(
        helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", g.opset)]), batches
    )


def declare(name, dtype, rank):
    return helper.make_tensor_value_info(name, code(dtype), [None] * rank)


def needed(nodes, outputs):
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            wanted.update(node.input)
            kept.append(node)
    return kept[::-1]


def _resized(batch, old, new, max_size):
    dims = {name: [new if size == old else size for size in array.shape] for name, array in batch.items()}
    if new > 1 and any(prod(each) > max_size for each in dims.values()):
        return _resized(batch, old, new // 2, max_size)
    return {name: np.resize(array, dims[name]) for name, array in batch.items()}


def _with_extremes(g, array):
    if array.dtype == BOOL or not array.size:
        return array
    if array.dtype in INTEGERS:
        extremes = (np.iinfo(array.dtype).min, np.iinfo(array.dtype).max)
    else:
        extremes = (np.nan, np.inf, -np.inf, -0.0, 100, -100, 1e4, 1e-30)
    array = array.copy()
    for _ in range(g.below(3)):
        array.flat[g.below(array.size)] = g.pick(*extremes)
    return array
