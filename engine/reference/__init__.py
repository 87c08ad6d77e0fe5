"""What each node means, in NumPy: the Interpreter, the constant folder and the tests' oracle."""

from glowcfg.engine.reference import elementwise, indexing, movement, products, rare, reductions, windows
from glowcfg.engine.reference.evaluation import evaluate, evaluate_graph, fold, semantics
from glowcfg.engine.reference.host import from_host, to_host

__all__ = [
    "elementwise",
    "evaluate",
    "evaluate_graph",
    "fold",
    "from_host",
    "indexing",
    "movement",
    "products",
    "rare",
    "reductions",
    "semantics",
    "to_host",
    "windows",
]
