"""How each kind of node becomes steps of a plan. Importing a module registers its kinds with `emit`."""

from glowcfg.engine.backends.cpu.steps import (
    draws,
    elementwise,
    embeddings,
    indexing,
    integers,
    movement,
    products,
    reductions,
    windows,
)

__all__ = [
    "draws",
    "elementwise",
    "embeddings",
    "indexing",
    "integers",
    "movement",
    "products",
    "reductions",
    "windows",
]
