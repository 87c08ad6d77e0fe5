"""What each node means, in NumPy: the Interpreter, the constant folder and the tests' oracle."""

from glowcfg.engine.reference import (
    elementwise,
    embeddings,
    indexing,
    movement,
    products,
    quantized,
    rare_kinds,
    reductions,
    regions,
    repetition,
    windows,
)
from glowcfg.engine.reference.evaluation import evaluate, evaluate_each, evaluate_graph, fold, semantics
from glowcfg.engine.reference.host import from_host, to_host

__all__ = [
    "elementwise",
    "embeddings",
    "evaluate",
    "evaluate_each",
    "evaluate_graph",
    "fold",
    "from_host",
    "indexing",
    "movement",
    "products",
    "quantized",
    "rare_kinds",
    "reductions",
    "regions",
    "repetition",
    "semantics",
    "to_host",
    "windows",
]
