"""Glow's `torch_glow` namespace."""

from glowcfg import Group, Need, flag
from glowcfg.engine.flags.marks import FlagScope


class TorchGlowFlags(Group):
    """Glow's namespace for its PyTorch bridge."""

    imaginary_flag: bool = flag(
        False,
        "A placeholder that keeps Glow's torch_glow namespace from being empty. It does nothing.",
        name="torch_glow_imaginary_flag",
        aliases=["ImaginaryFlag"],
        needs=[Need("is only a placeholder", (), lambda config, _: False)],
        marks=[FlagScope("nothing")],
    )
