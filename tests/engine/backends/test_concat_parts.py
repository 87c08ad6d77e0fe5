"""Convolutions and pools that write straight into the Concat that joins their channels."""

import pytest

from glowcfg.engine import ir
from tests.effects.table import model, normal
from tests.engine.backends.harness import Graph, build_plan
from tests.engine.backends.test_depthwise import ACTIVATIONS, CHANNELS, convolution, depthwise, pick
from tests.engine.backends.test_fusion import specialized
from tests.engine.runtime.test_varying_shapes import assert_like_onnxruntime, compiles


def centred(taps):
    return ir.Window.of((taps, taps), pads=(taps // 2,) * 4)


def copies(function, processor):
    return sum(isinstance(step.node, ir.Concat) for step in build_plan(function, processor).steps)


@pytest.mark.parametrize("seed", range(10))
def test_no_branch_is_copied(processor, seed):
    graph = Graph(seed)
    image = graph.input(1 + seed % 2, pick(graph, [1, 7]), pick(graph, [1, 9, 14]), CHANNELS[seed % 5])
    first, alone = (convolution(graph, image, pick(graph, CHANNELS), centred(1)) for _ in range(2))
    branches = [
        depthwise(graph, first, centred(3)),
        depthwise(graph, image, centred(5)),
        depthwise(graph, alone, centred(5)),
        convolution(graph, image, 5, centred(3)),
    ]
    activated = [pick(graph, ACTIVATIONS)(branch) for branch in branches]
    pools = [ir.MaxPool(image, centred(3)), ir.AvgPool(first, centred(3))]
    function = specialized(graph, processor, None, ir.Concat((first, *activated, *pools), 3), first)
    assert copies(function, processor) == 0


def test_other_parts_are_copied(graph, processor):
    image = graph.input(2, 5, 6, 16)
    twice, other, added = (convolution(graph, image, 16, centred(1)) for _ in range(3))
    joined = ir.Concat((twice, image, twice, ir.Add(added, image)), 3)
    roots = joined, ir.Concat((other, twice), 1), ir.Add(convolution(graph, twice, 16, centred(1)), twice)
    assert copies(specialized(graph, processor, "FuseEpilogue", *roots), processor) == 5


def test_one_plan_serves_images_of_many_sizes():
    source = model(
        """m (float[N, 4, H, W] x) => (float[N, 24, H, W] y) {
        near = Conv (x, mix)  far = Conv <group = 12, pads = [1, 1, 1, 1]> (near, filter)
        y = Concat <axis = 1> (near, far)
    }""",
        mix=normal(12, 4, 1, 1),
        filter=normal(12, 1, 3, 3),
    )
    batches = [{"x": normal(2, 4, *size)} for size in [(20, 31), (33, 18), (9, 5), (2, 2)]]
    assert compiles(assert_like_onnxruntime(source, batches)) == 1
