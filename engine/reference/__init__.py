"""What each node means, in NumPy: the Interpreter, the constant folder and the tests' oracle."""

from glowcfg.engine.reference import elementwise, indexing, movement, products, reductions, windows
from glowcfg.engine.reference.evaluation import evaluate, evaluate_graph, fold, semantics

__all__ = [
    "elementwise",
    "evaluate",
    "evaluate_graph",
    "fold",
    "indexing",
    "movement",
    "products",
    "reductions",
    "semantics",
    "windows",
]
