"""The flags of int8 quantization and of quantized embedding tables."""

from typing import Literal, TypeAlias

from glowcfg.flags import Group, flag

Schema: TypeAlias = Literal["asymmetric", "symmetric", "symmetric_with_uint8", "symmetric_with_power2_scale"]


class QuantizationFlags(Group):
    """Computing in int8, and storing embedding tables in 8 or 4 bits."""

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
    keep_float: tuple[str, ...] = flag((), "Names or kinds of nodes, or tables, that are not quantized.")
    tables: Literal["float", "int8", "int4"] = flag(
        "float", "How embedding tables are stored. A quantized row has its own scale and offset."
    )
