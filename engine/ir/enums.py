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


class PoolingMode(Enum):
    AVG = 0
    MAX = 1


class LUTOperator(Enum):
    """The function that a LookupTable tabulates, where it is a well-known one."""

    NONE = 0
    RELU = 1
    CLIP = 2
    TANH = 3
    SIGMOID = 4
    LEAKY_RELU = 5
    EXP = 6


class LengthsMode(Enum):
    """What is known of an embedding lookup's bag lengths."""

    Variable = 0
    AllOne = 1


class SplitEmbeddingPoolingMode(Enum):
    EP_SUM = 0
    EP_MEAN = 1
    EP_NONE = 2
    EP_TOTAL = 3  # the number of modes


class SplitEmbeddingSparseType(Enum):
    EST_FLOAT = 0
    EST_FLOAT16 = 1
    EST_INT8 = 2
    EST_INT4 = 3
    EST_INT2 = 4
    EST_TOTAL = 5  # the number of types


class WeightsPlacement(Enum):
    DEVICE = 0
    MANAGED = 1
    MANAGED_CACHING = 2
    HOST = 3
