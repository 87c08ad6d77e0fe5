"""Lowering: expressing a node by simpler kinds, for a backend that asks for it."""

from glowcfg.engine.passes.lowering import arithmetic, embeddings, movement, products  # noqa: F401
