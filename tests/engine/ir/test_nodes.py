"""Types, storage, and the shapes that nodes infer."""

import numpy as np
import pytest

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind
from tests.engine.passes.graphs import T, const, conv, i8, q, weights, x, y


def test_glows_element_kinds_come_first_in_glows_order():
    assert [(kind.value, kind.dtype.itemsize) for kind in ElemKind][:17] == [
        *[("float", 4), ("float16", 2), ("bfloat16", 2), ("float64", 8)],
        *[("i8", 1), ("ui8", 1), ("i16", 2), ("i32", 4), ("uindex8", 1), ("index32", 4), ("index64", 8)],
        *[
            ("ui8fused", 1),
            ("ui8fusedfp16", 1),
            ("ui4fusedfp16", 1),
            ("ui4fused", 1),
            ("bool", 1),
            ("i64", 8),
        ],
    ]


@pytest.mark.parametrize(
    ("enum", "members"),
    [
        (ir.PaddingMode, "CONSTANT REFLECT EDGE"),
        (ir.LengthsMode, "Variable AllOne"),
        (ir.ConvolutionLayout, "NHWC NCHW NTHWC NCTHW"),
        (ir.PoolingMode, "AVG MAX"),
        (ir.FusedActivation, "NONE RELU CLIP TANH SIGMOID LEAKY_RELU"),
        (ir.LUTOperator, "NONE RELU CLIP TANH SIGMOID LEAKY_RELU EXP"),
        (ir.SplitEmbeddingPoolingMode, "EP_SUM EP_MEAN EP_NONE EP_TOTAL"),
        (ir.SplitEmbeddingSparseType, "EST_FLOAT EST_FLOAT16 EST_INT8 EST_INT4 EST_INT2 EST_TOTAL"),
        (ir.WeightsPlacement, "DEVICE MANAGED MANAGED_CACHING HOST"),
    ],
)
def test_enums_have_glows_numbers(enum, members):
    assert {member.value: member.name for member in enum} == dict(enumerate(members.split()))


def test_scale_and_offset_are_part_of_a_type():
    assert q(2).type != q(2, offset=1).type
    assert str(ir.Neg(q(2), quantization=i8(0.5, -3)).type) == "i8(scale 0.5, offset -3)[2]"


def test_a_constant_views_outside_memory_until_it_is_written():
    outside = np.zeros(3, np.float32)
    constant = ir.Constant.of(outside)
    assert np.shares_memory(constant.array, outside)
    assert not constant.array.flags.writeable
    key = constant.payload.key
    own = constant.mutable_array()
    own[0] = 5
    assert (outside[0], constant.array[0]) == (0, 5)
    assert constant.mutable_array() is own
    assert constant.payload.key != key


def test_a_recipe_is_not_changed_by_writing_to_its_source():
    constant = weights(100, 100)
    constant.mutable_array()[:] = 1
    doubled = ir.Payload.derive("double", lambda array: 2 * array, [constant.payload], 40_000)
    constant.mutable_array()[:] = 7
    assert not doubled.is_stored
    assert (doubled.array == 2).all()


def test_assigning_copies_and_needs_the_same_type():
    constant, values = const([1, 2]), np.float32([3, 4])
    constant.assign(values)
    values[0] = 0
    assert constant.array.tolist() == [3, 4]
    with pytest.raises(ir.GraphError, match=r"float32\[2\] cannot hold float64\[2\]"):
        constant.assign(np.zeros(2))


def test_a_placeholder_starts_without_marks():
    assert (x(2).trainable, x(2).zeroed, x(2).static, x(2).layout) == (False, False, False, "*")


@pytest.mark.parametrize(
    ("node", "dims"),
    [
        (conv(x(1, 10, 9, 2), 4, 3, strides=(2, 3), pads=(1, 0, 2, 1), dilations=(2, 1)), (1, 5, 3, 4)),
        (conv(x(2, 4, 5, 6, 2), 4, 3, ir.Convolution3D, (1, 2, 1), (1, 0, 0, 1, 0, 2)), (2, 4, 2, 6, 4)),
        (conv(x(1, 4, 5, 2), 4, 3, ir.ConvTranspose, (2, 1), (1, 0, 0, 1), (1, 2)), (1, 8, 8, 4)),
        (ir.MaxPool(x(1, 7, 7, 2), ir.Window.of((2, 3), (2, 2))), (1, 3, 3, 2)),
        (ir.AvgPool(x(1, 4, 4, 4, 2), ir.Window.of((2, 2, 2), (2, 2, 2))), (1, 2, 2, 2, 2)),
        (conv(x(0, 3, 3, 2)), (0, 2, 2, 3)),
        (ir.Add(x(), y()), ()),
        (T(x(1, 2, 1, 2, 1, 2, 3)), (3, 2, 1, 2, 1, 2, 1)),
    ],
)
def test_output_shapes(node, dims):
    assert node.dims == dims


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: conv(x(1, 2, 2, 1), kernel=3), "larger than the padded input"),
        (
            lambda: conv(x(1, 3, 3, 3, 1), kind=ir.Convolution3D, dilations=(3, 1, 1)),
            "larger than the padded",
        ),
        (lambda: conv(x(1, 1, 1, 1), kind=ir.ConvTranspose, pads=(1, 1, 1, 1)), "must not be empty"),
        (lambda: conv(x(1, 3, 3, 1), strides=(0, 1)), "must be positive"),
        (lambda: conv(x(1, 3, 3, 4), group=2), "channels do not match"),
        (lambda: conv(x(1, 3, 3, 1), activation=ir.FusedActivation.CLIP), "CLIP takes 2 argument"),
        (lambda: ir.MaxPool(x(1, 2, 2, 1), ir.Window.of((3, 1))), "larger than the padded input"),
        (lambda: ir.Add(x(2), y(3)), r"its operands are float32\[2\], float32\[3\]"),
        (lambda: ir.Reshape(x(2), (7,)), "2 elements cannot take the shape"),
        (lambda: ir.Broadcast(x(2, 3), (3,)), "does not broadcast"),
        (lambda: ir.Slice(x(2), (1,), (2,)), "leaves the input"),
        (lambda: ir.LookupTable(x(2), weights(256)), "8- or 16-bit integers"),
        (lambda: ir.LookupTable(q(2), weights(255)), "256 entries"),
    ],
)
def test_a_wrong_node_cannot_be_built(build, message):
    with pytest.raises(ir.GraphError, match=message):
        build()
