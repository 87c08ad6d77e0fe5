"""The enumerations that nodes carry, numbered as Glow numbers them."""

from enum import Enum


class PaddingMode(Enum):
    CONSTANT = 0
    REFLECT = 1
    EDGE = 2


class ConvolutionLayout(Enum):
    NHWC = 0
    NCHW = 1
    NTHWC = 2
    NCTHW = 3


class FusedActivation(Enum):
    NONE = 0
    RELU = 1
    CLIP = 2  # takes (min, max)
    TANH = 3
    SIGMOID = 4
    LEAKY_RELU = 5  # takes (alpha,)


class ScatterMode(Enum):
    """How a scattered slice meets the values that are already there."""

    REPLACE = 0
    ADD = 1
    MUL = 2
    MAX = 3
    MIN = 4
