"""The kernel that slides a depthwise window, alone and with the convolution before it."""

import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.engine.backends.processor import Processor
from glowcfg.engine.ir import ElemKind, Quantization
from tests.effects.table import model, normal
from tests.engine.backends.harness import Graph, build_plan
from tests.engine.backends.test_fusion import kinds, specialized
from tests.engine.backends.test_precisions import assert_within_a_step, channel_parameters, quantized
from tests.engine.runtime.test_varying_shapes import assert_like_onnxruntime, compiles

ACTIVATIONS = [lambda x: x, ir.Relu, lambda x: ir.Clip(x, -1, 2), ir.Sigmoid, ir.Swish]
# Height and width: narrower than a strip, in uneven strips, taller than the ring, and wider than it.
IMAGES = [(1, 9), (7, 7), (9, 13), (14, 16), (45, 30), (10, 230)]
CHANNELS = [3, 16, 24, 37, 72]


def pick(graph, choices):
    return choices[graph.random.integers(len(choices))]


def sliding_window(graph, height, width):
    """Pads may be wider than the window, so that some outputs see only zeros."""
    kernels = pick(graph, [3, 4, 5, 7]), pick(graph, [3, 5, 7])
    strides = pick(graph, [1, 1, 2, 4]), pick(graph, [1, 2])
    top, left, bottom, right = (pick(graph, [0, 1, 2, 3, 9]) for _ in range(4))
    bottom = max(bottom, kernels[0] - height - top)
    right = max(right, kernels[1] + 4 * strides[1] - width - left)
    return ir.Window.of(kernels, strides, (top, left, bottom, right))


def convolution(graph, image, outputs, window, group=1):
    filter = graph.array((outputs, *window.kernels, image.dims[-1] // group), np.float32)
    filter /= np.sqrt(filter[0].size)
    return ir.Convolution(image, ir.Constant.of(filter), graph.constant(outputs), window, group)


def depthwise(graph, image, window=None):
    channels = image.dims[-1]
    return convolution(graph, image, channels, window or sliding_window(graph, *image.dims[1:3]), channels)


def expansion(graph, dims=(1, 8, 8, 4), outputs=16, group=1):
    return convolution(graph, graph.input(*dims), outputs, ir.Window.of((1, 1)), group)


def kernels_of(function, processor):
    return {step.kernel for step in build_plan(function, processor).steps}


@pytest.mark.parametrize("seed", range(18))
def test_a_window_slides_over_a_given_image(processor, seed):
    graph = Graph(seed)
    (height, width), channels = IMAGES[seed % 6], CHANNELS[seed % 5]
    whole = graph.input(2, height, width + 1, channels + 2)
    image = ir.Slice(whole, (0, 0, 1, 1), (2, height, width, channels))
    node = depthwise(graph, image)
    function = specialized(graph, processor, "FuseEpilogue", pick(graph, ACTIVATIONS)(node))
    assert kernels_of(function, processor) == {"window" if node.window.kernels == (3, 3) else "sliding"}


@pytest.mark.parametrize("seed", range(18))
def test_the_convolution_before_is_fused_and_changes_no_bit(processor, seed):
    graph = Graph(seed)
    window = pick(graph, [ir.Window.of((1, 1)), ir.Window.of((3, 3), pads=(1, 1, 1, 1))])
    channels, inputs = CHANNELS[seed % 5], pick(graph, [3, 64 // window.taps])
    if channels == 72:
        window, inputs = ir.Window.of((1, 1)), 70  # too deep for the shallow tile
    image = graph.input(pick(graph, [1, 2]), *IMAGES[seed % 6], inputs)
    expanded = pick(graph, ACTIVATIONS)(convolution(graph, image, channels, window))
    root = pick(graph, ACTIVATIONS)(depthwise(graph, expanded))
    [apart] = graph.run(graph.function(root), processor)
    function = specialized(graph, processor, "FuseDepthwise", root)
    assert kinds(function)["FusedDepthwise"] == 1
    for threads in (1, 16):
        [fused] = graph.run(function, Processor(processor.isa_name, threads))
        np.testing.assert_array_equal(fused, apart)


def test_near_misses_are_not_fused(graph, processor):
    shared, activated, square = expansion(graph), ir.Relu(expansion(graph)), ir.Window.of((3, 3))
    roots = [
        shared,
        depthwise(graph, shared, square),
        activated,
        depthwise(graph, activated, square),
        depthwise(graph, expansion(graph, group=2), square),
        depthwise(graph, expansion(graph, (1, 8, 8, 80), 80), square),
        depthwise(graph, ir.Add(expansion(graph), graph.input(1, 8, 8, 16)), square),
        depthwise(graph, expansion(graph), ir.Window.of((3, 3), dilations=(2, 2))),
        depthwise(graph, expansion(graph), ir.Window.of((3, 4))),
        depthwise(graph, expansion(graph), ir.Window.of((8, 3))),
        depthwise(graph, expansion(graph), ir.Window.of((1, 3))),
        depthwise(graph, expansion(graph, (1, 8, 20, 4)), ir.Window.of((3, 3), (3, 3))),
        convolution(graph, expansion(graph), 32, square, group=16),
        ir.Convolution(
            graph.input(1, 9, 9, 3), expansion(graph, (3, 3, 3, 2), 1), graph.constant(3), square, 3
        ),
    ]
    assert not kinds(specialized(graph, processor, "FuseDepthwise", *roots))["FusedDepthwise"]


def test_one_fused_plan_serves_images_of_many_sizes():
    source = model(
        """m (float[N, 4, H, W] x) => (float[N, 24, P, Q] y) {
        wide = Conv (x, expansion)  r = Relu (wide)
        y = Conv <group = 24, pads = [1, 1, 1, 1], strides = [2, 2]> (r, filter)
    }""",
        expansion=normal(24, 4, 1, 1),
        filter=normal(24, 1, 3, 3),
    )
    batches = [{"x": normal(2, 4, *size)} for size in [(20, 31), (33, 18), (70, 300), (9, 5), (41, 42)]]
    assert compiles(assert_like_onnxruntime(source, batches)) <= 2


@pytest.mark.parametrize("marker", [np.nan, np.inf, 1e30])
def test_a_marker_reaches_only_the_windows_that_hold_it(graph, processor, marker):
    image = graph.input(1, 50, 20, 20)
    root = depthwise(graph, image, ir.Window.of((3, 5), pads=(1, 2, 1, 2)))
    function = graph.function(root)
    [clean] = graph.run(function, processor)
    graph.values[image][0, 3, 19, 17] = marker
    [marked] = graph.run(function, processor)
    reached = np.zeros(clean.shape, bool)
    reached[0, 2:5, 17:, 17] = True
    np.testing.assert_array_equal(marked != clean, reached)


@pytest.mark.parametrize("seed", range(12))
def test_bytes_are_read_and_written_with_no_step_to_convert_them(processor, seed):
    graph, kind = Graph(seed), [ElemKind.INT8Q, ElemKind.UINT8Q][seed % 2]
    (height, width), channels, by_channel = IMAGES[seed // 2], CHANNELS[seed % 5], seed % 3 > 0
    window, offset = sliding_window(graph, height, width), -11 if kind is ElemKind.INT8Q else 140
    dims, parameters = (channels, *window.kernels, 1), (1, 0) if by_channel else (0.01, 5)
    node = (ir.ChannelwiseQuantizedConvolution if by_channel else ir.Convolution)(
        quantized(graph, (2, height, width, channels), kind, 0.02, offset),
        quantized(graph, dims, kind, *parameters, constant=True),
        graph.constant(channels),
        window,
        channels,
        ir.FusedActivation[pick(graph, ["NONE", "RELU", "TANH"])],
        quantization=Quantization(kind, 0.03, offset + 3),
        **(channel_parameters(graph, channels, symmetric=False) if by_channel else {}),
    )
    assert_within_a_step(graph, processor, node)
    assert kernels_of(graph.function(node), processor) == {"sliding"}
