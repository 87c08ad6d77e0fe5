"""The flags of int8 quantization, of weights in blocks and of quantized embedding tables."""

from typing import ClassVar, Literal, TypeAlias

from glowcfg import Group, flag
from glowcfg.engine.flags.scopes import Need, Scope, Scopes, on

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
        "", "Writes the range of each tensor, over all runs, to this Glow profile.", aliases=["dump-profile"]
    )
    histogram_bins: int = flag(
        1024,
        "Bins in each histogram of a new profile. KL calibration needs more than 255.",
        minimum=1,
        maximum=65536,
        aliases=["num-histogram-bins"],
    )
    load_profile: str = flag(
        "", "Quantizes the model to int8, with the ranges in this profile.", aliases=["load-profile"]
    )
    schema: Schema = flag("asymmetric", "How a range becomes a scale and an offset.")
    calibration: Literal["minmax", "kl"] = flag(
        "minmax", "Takes each profiled range whole, or narrows it to where KL divergence is least."
    )
    channelwise: bool = flag(
        False, "Gives each output channel of a convolution its own scale.", aliases=["enable-channelwise"]
    )
    rowwise: bool = flag(
        False,
        "Gives each output of a product with constant weights its own scale.",
        aliases=["enable-rowwise"],
    )
    keep_float: tuple[str, ...] = flag(
        (), "Names, globs or kinds of nodes, or tables, that are not quantized."
    )
    tables: Literal["float", "int8", "int4"] = flag(
        "float", "How embedding tables are stored. A quantized row has its own scale and offset."
    )
    weights: Literal["float", "int8", "int4"] = flag(
        "float", "How the weights of matrix products are stored. It needs no profile."
    )
    block_size: int = flag(
        32,
        "How many of those weights share a scale: a power of two, from 16 to 256.",
        parser=_check_block_size,
    )
    dynamic: bool = flag(
        False, "Multiplies weights in blocks as integers, by rounding each input to int8 when it arrives."
    )

    _scopes: ClassVar[Scopes] = {
        "dump_profile": Scope("runs", at_run=True),
        "histogram_bins": Scope(
            "runs that are profiled", on("quantization.dump_profile", "FILE"), at_run=True
        ),
        "load_profile": Scope("float32 nodes that can be quantized"),
        "schema": Scope("nodes that are quantized", _QUANTIZING),
        "calibration": Scope("ranges that KL divergence narrows", _QUANTIZING),
        "channelwise": Scope("quantized convolutions", _QUANTIZING),
        "rowwise": Scope("quantized products with constant weights", _QUANTIZING),
        "keep_float": Scope(
            "the nodes and tables that it lists, if they would be quantized", _ANY_QUANTIZING
        ),
        "tables": Scope("embedding tables that only lookups read"),
        "weights": Scope("matrix products with constant weights"),
        "block_size": Scope("matrix products with constant weights", _BLOCKS),
        "dynamic": Scope("products of a float input with weights in blocks"),
    }


def quantizes(flags: QuantizationFlags) -> bool:
    """Whether the flags turn any of a model's floats into integers."""
    return bool(flags.load_profile) or flags.weights != "float" or flags.tables != "float"
