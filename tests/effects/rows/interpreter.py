from tests.effects.table import Case, assert_same_outputs, model, normal, row

ON_INTERPRETER = {"onnxifi.backend_name": "Interpreter"}


def batch_product():
    return model("m (float[2, 3, 4] a, float[2, 4, 5] b) => (float[2, 3, 5] y) { y = MatMul (a, b) }")


def layer_norm():
    text = "m (float[3, 8] x) => (float[3, 8] y) { y = LayerNormalization (x, scale, bias) }"
    return model(text, scale=normal(8), bias=normal(8, seed=1))


@row("interpreter.lower_batch_matmul", False, Case(batch_product, ON_INTERPRETER), idle=Case(batch_product))
def keeps_the_batch_product(off, on):
    assert "BatchMatMul" in on.nodes and "BatchMatMul" not in off.nodes
    assert_same_outputs(off, on)


@row("interpreter.lower_layer_normalization", False, Case(layer_norm, ON_INTERPRETER), idle=Case(layer_norm))
def keeps_the_normalization(off, on):
    assert "LayerNormalization" in on.nodes and "LayerNormalization" not in off.nodes
    assert_same_outputs(off, on)
