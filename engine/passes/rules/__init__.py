"""Glow's passes, by topic. A rule's docstring says what it rewrites; importing registers them."""

from glowcfg.engine.passes.rules import (  # noqa: F401
    arithmetic,
    boundary,
    cleanup,
    clips,
    concats,
    constants,
    conversions,
    convolutions,
    normalization,
    products,
    quantized,
    rescales,
    shapes,
    sinking,
)
