"""Glow's `torch_glow` namespace."""

from typing import ClassVar

from glowcfg import Group, flag
from glowcfg.engine.flags.scopes import Need, Scope, Scopes


class TorchGlowFlags(Group):
    """Glow's namespace for its PyTorch bridge."""

    imaginary_flag: bool = flag(
        False,
        "A placeholder that keeps Glow's torch_glow namespace from being empty. It does nothing.",
        name="torch_glow_imaginary_flag",
        aliases=["ImaginaryFlag"],
    )

    _scopes: ClassVar[Scopes] = {
        "imaginary_flag": Scope("nothing", Need("is only a placeholder", (), lambda config, _: False)),
    }
