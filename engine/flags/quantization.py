"""The flags of int8 quantization, of weights in blocks and of quantized embedding tables."""

from typing import Literal, TypeAlias

from glowcfg import Group, Need, flag
from glowcfg.engine.flags.marks import FlagScope, Mark
from glowcfg.engine.flags.needs import on

Schema: TypeAlias = Literal["asymmetric", "symmetric", "symmetric_with_uint8", "symmetric_with_power2_scale"]


_QUANTIZING = on("quantization.load_profile", "FILE")
_ANY_QUANTIZING = Need(
    "needs quantization.load_profile, quantization.weights or quantization.tables",
    ("quantization.tables=int8",),
    lambda config, _: quantizes(config.quantization),
)
_BLOCKS = Need(
    "needs quantization.weights",
    ("quantization.weights=int4",),
    lambda config, _: config.quantization.weights != "float",
)


def _check_block_size(size: int) -> int:
    if size not in (16, 32, 64, 128, 256):
        raise ValueError("expected 16, 32, 64, 128 or 256.")
    return size


class QuantizationFlags(Group):
    """Computing in int8, and storing weights and embedding tables in 8 or 4 bits."""

    dump_profile: str = flag(
        "",
        "Writes the range of each tensor, over all runs, to this Glow profile.",
        aliases=["dump-profile"],
        marks=[FlagScope("runs", at_run=True)],
    )
    histogram_bins: int = flag(
        1024,
        "Bins in each histogram of a new profile. KL calibration needs more than 255.",
        minimum=1,
        maximum=65536,
        aliases=["num-histogram-bins"],
        needs=[on("quantization.dump_profile", "FILE")],
        marks=[FlagScope("runs that are profiled", at_run=True)],
    )
    load_profile: str = flag(
        "",
        "Quantizes the model to int8, with the ranges in this profile.",
        aliases=["load-profile"],
        marks=[FlagScope("float32 nodes that can be quantized"), Mark.NAMES_FILE, Mark.LOSES_PRECISION],
    )
    schema: Schema = flag(
        "asymmetric",
        "How a range becomes a scale and an offset.",
        needs=[_QUANTIZING],
        marks=[FlagScope("nodes that are quantized")],
    )
    calibration: Literal["minmax", "kl"] = flag(
        "minmax",
        "Takes each profiled range whole, or narrows it to where KL divergence is least.",
        needs=[_QUANTIZING],
        marks=[FlagScope("ranges that KL divergence narrows")],
    )
    channelwise: bool = flag(
        False,
        "Gives each output channel of a convolution its own scale.",
        aliases=["enable-channelwise"],
        needs=[_QUANTIZING],
        marks=[FlagScope("quantized convolutions")],
    )
    rowwise: bool = flag(
        False,
        "Gives each output of a product with constant weights its own scale.",
        aliases=["enable-rowwise"],
        needs=[_QUANTIZING],
        marks=[FlagScope("quantized products with constant weights")],
    )
    keep_float: tuple[str, ...] = flag(
        (),
        "Names, globs or kinds of nodes, or tables, that are not quantized.",
        needs=[_ANY_QUANTIZING],
        marks=[FlagScope("the nodes and tables that it lists, if they would be quantized")],
    )
    tables: Literal["float", "int8", "int4"] = flag(
        "float",
        "How embedding tables are stored. A quantized row has its own scale and offset.",
        marks=[FlagScope("embedding tables that only lookups read"), Mark.LOSES_PRECISION],
    )
    weights: Literal["float", "int8", "int4"] = flag(
        "float",
        "How the weights of matrix products are stored. It needs no profile.",
        marks=[FlagScope("matrix products with constant weights"), Mark.LOSES_PRECISION],
    )
    block_size: int = flag(
        32,
        "How many of those weights share a scale: a power of two, from 16 to 256.",
        parser=_check_block_size,
        needs=[_BLOCKS],
        marks=[FlagScope("matrix products with constant weights")],
    )
    dynamic: bool = flag(
        False,
        "Multiplies weights in blocks as integers, by rounding each input to int8 when it arrives.",
        marks=[FlagScope("products of a float input with weights in blocks"), Mark.LOSES_PRECISION],
    )


def quantizes(flags: QuantizationFlags) -> bool:
    """Whether the flags turn any of a model's floats into integers."""
    return bool(flags.load_profile) or flags.weights != "float" or flags.tables != "float"
