"""ONNX Runtime's fused activations, normalisations, embeddings and products, against ONNX Runtime."""

from itertools import product

import numpy as np
import pytest

from tests.engine.onnx.support import assert_close, floats, normal, oracle, parse, refusal, run
from tests.engine.onnx.vendor_support import assert_matches, halved, int32s, steps, vendor_node

X, SKIP = normal(2, 3, 8), normal(2, 3, 8, seed=1)
GAMMA, BETA, BIAS = (normal(8, seed=seed) for seed in range(3))
IDS, SEGMENTS, MASK = int32s([1, 9, 4], [0, 3, 3]), int32s([0, 0, 1], [0, 1, 1]), int32s([1, 1, 1], [1, 0, 0])
WORDS, PLACES, KINDS = normal(10, 8), normal(5, 8), normal(2, 8)
EMBEDDING = [IDS, SEGMENTS, WORDS, PLACES, KINDS, GAMMA, BETA, MASK]


@pytest.mark.parametrize(
    ("op_type", "operands", "options"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, BIAS], {}),
        ("FastGelu", [X], {}),
        ("FastGelu", [X, BIAS], {}),
        ("QuickGelu", [X], {}),
        ("QuickGelu", [X], {"alpha": 1.0}),
        ("QuickGelu", [X], {"alpha": -0.5}),
        ("LayerNormalization", [X, GAMMA, BETA], {"domain": "", "opset": 11, "outputs": 3}),
        ("LayerNormalization", [X, normal(3, 8)], {"domain": "", "opset": 14, "axis": 1, "epsilon": 0.5}),
        ("SimplifiedLayerNormalization", [X, GAMMA], {"domain": "", "outputs": 2}),
        ("SimplifiedLayerNormalization", [X, normal(3, 8)], {"domain": "", "axis": 1, "epsilon": 0.5}),
        ("SkipLayerNormalization", [X, SKIP, GAMMA], {}),
        ("SkipLayerNormalization", [X, SKIP, GAMMA, BETA, BIAS], {"outputs": (0, 3), "epsilon": 0.5}),
        ("SkipLayerNormalization", [X, SKIP, GAMMA, None, BIAS], {"outputs": 4}),
        ("SkipLayerNormalization", [X, SKIP[:1], GAMMA, BETA], {}),
        ("SkipLayerNormalization", [X, SKIP[0], GAMMA, BETA], {}),
        ("SkipLayerNormalization", [X[0], SKIP[0], GAMMA, BETA], {}),
        ("SkipSimplifiedLayerNormalization", [X, SKIP, GAMMA], {"outputs": 4}),
        ("SkipSimplifiedLayerNormalization", [X, SKIP[0], GAMMA, BIAS], {"outputs": (0, 3), "epsilon": 0.5}),
        ("EmbedLayerNormalization", EMBEDDING, {"outputs": 3, "epsilon": 0.5, "fed": (0, 1, 7)}),
        ("EmbedLayerNormalization", [*EMBEDDING[:7], int32s([1, 0, 1], [0, 2, 1])], {"outputs": 2}),
        ("EmbedLayerNormalization", EMBEDDING, {"mask_index_type": 0}),
        ("EmbedLayerNormalization", [IDS, None, WORDS, PLACES, None, GAMMA, BETA], {"outputs": 2}),
        ("EmbedLayerNormalization", [*EMBEDDING, int32s([4, 2, 0], [1, 1, 3])], {"outputs": 2}),
        ("EmbedLayerNormalization", [*EMBEDDING[:7], None, int32s([4, 2, 0])], {"outputs": 2}),
    ],
)
def test_layers(op_type, operands, options):
    assert_matches(*vendor_node(op_type, *operands, **options))


@pytest.mark.parametrize(
    ("op_type", "operands"),
    [
        ("BiasGelu", [X, BIAS]),
        ("SkipLayerNormalization", [X * 100, SKIP, GAMMA, BETA, BIAS]),
        ("SkipSimplifiedLayerNormalization", [X * 300, SKIP, GAMMA, BIAS]),
        ("EmbedLayerNormalization", EMBEDDING),
        ("FusedMatMul", [X, normal(8, 4)]),
    ],
)
def test_float16_is_rounded_once(op_type, operands):
    outputs = 2 if op_type == "EmbedLayerNormalization" else 1
    expected, *_ = oracle(*vendor_node(op_type, *operands, outputs=outputs))
    assert_close(run(*vendor_node(op_type, *halved(operands))), [expected.astype(np.float16)], 2e-3)


@pytest.mark.parametrize(("dtype", "has_segments"), [(np.uint8, True), (np.int8, True), (np.uint8, False)])
def test_quantized_embedding(dtype, has_segments):
    stored = [steps(dtype, *shape) for shape in ((10, 8), (5, 8), (2, 8), (8,))]
    scaling = [*map(np.float32, (0.1, 0.2, 0.05, 0.01, 0.03)), *map(dtype, (3, 40, 7, 1, 60))]
    operands = [IDS, SEGMENTS, *stored, stored[3][::-1], MASK, *scaling]
    if not has_segments:
        operands = [None if at in (1, 4, 10, 15) else each for at, each in enumerate(operands)]
    assert_matches(*vendor_node("QEmbedLayerNormalization", *operands, outputs=2, epsilon=0.1))


@pytest.mark.parametrize("flips", list(product((0, 1), repeat=4)))
def test_fused_matmul_transposes(flips):
    attributes = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flips, strict=True))
    a, b = normal(2, 3, 4, 5), normal(2, 3, 5, 6)
    a, b = (each.swapaxes(2, 3) if flip else each for each, flip in zip((a, b), flips, strict=False))
    a, b = (np.moveaxis(each, 2, 0) if flip else each for each, flip in zip((a, b), flips[2:], strict=True))
    assert_matches(*vendor_node("FusedMatMul", a, b, fed=2, alpha=0.5, **attributes))


@pytest.mark.parametrize(("a", "b"), [((5,), (4, 5)), ((5,), (5,)), ((2, 1, 5, 3), (3, 4, 5))])
def test_fused_matmul_broadcasts(a, b):
    assert_matches(*vendor_node("FusedMatMul", normal(*a), normal(*b), transA=1, transB=1))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *((each, {}) for each in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign")),
        *((each, {"alpha": 0.3}) for each in ("LeakyRelu", "Elu", "ThresholdedRelu")),
        *(
            (each, {"alpha": 0.3, "beta": 0.6})
            for each in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus")
        ),
        ("Selu", {"alpha": 0.3, "gamma": 1.5}),
    ],
)
def test_fused_gemm(activation, parameters):
    attributes = {f"activation_{name}": value for name, value in parameters.items()}
    attributes |= {"activation": activation, "transB": 1, "alpha": 0.5, "beta": 2.0}
    assert_matches(*vendor_node("FusedGemm", normal(3, 5), normal(4, 5), normal(4), **attributes))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", ()),
        ("Tanh", ()),
        ("Sigmoid", ()),
        ("LeakyRelu", (0.3,)),
        ("Clip", (-1.0, 2.0)),
        ("HardSigmoid", (0.2, 0.4)),
    ],
)
@pytest.mark.parametrize("has_residual", [False, True])
def test_fused_convolution(activation, parameters, has_residual):
    operands = [
        normal(2, 4, 6, 7),
        normal(6, 2, 3, 3),
        normal(6),
        normal(2, 6, 3, 5) if has_residual else None,
    ]
    attributes = {"group": 2, "strides": (2, 1), "pads": (1, 1, 1, 1), "dilations": (1, 2)}
    attributes |= {"activation": activation, "activation_params": parameters or None}
    assert_matches(*vendor_node("FusedConv", *operands, **attributes))


@pytest.mark.parametrize(
    ("dtype", "columns", "is_whole"), list(product((np.int8, np.uint8), ((), (6,)), (False, True)))
)
def test_integer_products(dtype, columns, is_whole):
    b, scale = steps(dtype, 8, 6), np.abs(normal(*columns)) + np.float32(0.1)
    zero, bias = (steps(dtype, *columns), normal(6)) if is_whole else (None, None)
    assert_matches(*vendor_node("DynamicQuantizeMatMul", X, b, scale, zero, bias))
    a, a_zero = steps(np.uint8, 2, 3, 8), np.uint8(9) if is_whole else None
    assert_matches(*vendor_node("MatMulIntegerToFloat", a, b, floats(0.5), scale, a_zero, zero, bias))


def test_the_scale_for_each_column_may_come_first():
    a, b = steps(np.uint8, 6, 8), steps(np.int8, 8, 6)
    assert_matches(*vendor_node("MatMulIntegerToFloat", a, b, normal(6), floats(0.5)))


@pytest.mark.parametrize(
    ("op_type", "operands", "options", "words"),
    [
        ("Gelu", [X], {"approximate": "tanh"}, "its attribute 'approximate' is not supported"),
        ("Gelu", [X, BIAS], {}, "its input 1 is not supported"),
        ("Gelu", [X], {"outputs": 2}, "its output 1 is not supported"),
        ("QuickGelu", [X], {"alpha": "big"}, "its attribute 'alpha' is 'big'; expected a float"),
        ("BiasGelu", [X], {}, "its input 'bias' is missing"),
        ("BiasGelu", [X, normal(1)], {}, "the bias has shape [1]; expected [8]"),
        ("SkipLayerNormalization", [X, SKIP[:, :1], GAMMA], {}, "skip has shape [2, 1, 8]"),
        ("FusedGemm", [X[0], normal(8, 2)], {"activation": "Mish"}, "activation is 'Mish'; expected one of"),
        ("FusedGemm", [X[0], normal(8, 2)], {"activation": "Relu", "activation_alpha": 1.0}, "takes 0"),
        ("DynamicQuantizeMatMul", [X, steps(np.int8, 8, 6), normal(5)], {}, "b_scale has shape [5]"),
        (
            "EmbedLayerNormalization",
            [IDS + 1, *EMBEDDING[1:]],
            {},
            "input_ids has the value 10; expected 0 to 9",
        ),
        ("EmbedLayerNormalization", [IDS - 1, *EMBEDDING[1:]], {}, "input_ids has the value -1"),
        ("EmbedLayerNormalization", [*EMBEDDING[:3], PLACES[:2], *EMBEDDING[4:]], {}, "only 2 positions"),
    ],
)
def test_errors_name_the_node(op_type, operands, options, words):
    message = refusal(*vendor_node(op_type, *operands, **options))
    assert "node 'subject'" in message
    assert words in message


def test_the_domain_need_not_be_imported():
    model, inputs = vendor_node("Gelu", X)
    expected = oracle(model, inputs)
    del model.opset_import[1]
    assert_close(run(model, inputs), expected)


@pytest.mark.parametrize(
    ("operator", "advice"),
    [
        ("com.microsoft.MoE", "take the plain one"),
        ("com.microsoft.nchwc.Conv", "ORT_ENABLE_EXTENDED"),
        ("test.Tokenize", "If you downloaded the file"),
    ],
)
def test_the_advice_fits_a_download(operator, advice):
    assert advice in refusal(parse(f"g (float[2] x) => (float[2] y) {{ y = {operator}(x) }}"))
