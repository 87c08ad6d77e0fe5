"""Small models with faults of each kind."""

import numpy as np

from tests.effects.table import model


def floats(*values):
    return np.array(values, np.float32)


def rms(size=2):
    return model(
        f"""rms (float[{size}] x) => (float[{size}] y) {{
            square = Mul (x, x)   mean = ReduceMean (square)   root = Sqrt (mean)   y = Div (x, root)
        }}"""
    )


LARGE = {"x": floats(300, 400)}
MILD = {"x": floats(3, 4)}


def masked(gain):
    """Attention with a mask that float16 cannot hold, and then a gain that is taken out again."""
    return model(
        """masked (float[4] x, float[4] keep) => (float[4] y) {
            hidden = Sub (one, keep)   penalty = Mul (hidden, lowest)   scores = Add (x, penalty)
            weights = Softmax (scores)   raised = Mul (weights, gain)   root = Sqrt (raised)
            y = Add (root, one)
        }""",
        one=np.float32(1),
        lowest=np.finfo(np.float32).min,
        gain=np.float32(gain),
    )


MASKED = {"x": floats(3, 0, 1, 2), "keep": floats(1, 1, 1, 0)}


def concat_of_tanh():
    text = """m (float[2] a, float[2] b) => (float[4] y) {
        p = Tanh (a)   q = Tanh (b)   y = Concat <axis = 0> (p, q)
    }"""
    return model(text)


def renamed(made, **names):
    for node in made.graph.node:
        node.name = names.get(node.name, node.name)
    return made
