"""Small models of several families, after ONNX Runtime's optimizers and quantizers have rewritten them."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import onnx
import pytest

import glowcfg
from tests.engine.onnx.support import assert_close
from tests.large.rival import LEVELS, assert_each_operator_matches, least_cosine, run, session

pytestmark = pytest.mark.large

torch = pytest.importorskip("torch")

HEADS, WIDTH, WORDS = 4, 64, 200
LAYERS = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": 2}
BLOCKS = LAYERS | {"intermediate_size": 2 * WIDTH}


def text(rng, batch, length):
    mask = (np.arange(length) < np.c_[[length, *rng.integers(2, length, batch - 1)]]).astype(np.int64)
    return {"input_ids": rng.integers(3, WORDS, mask.shape), "attention_mask": mask}


def images(rng, batch, _):
    return {"pixel_values": rng.standard_normal((batch, 3, 32, 32), np.float32)}


def sound(rng, batch, length):
    return {"input_values": rng.standard_normal((batch, 400 * length), np.float32)}


class Family(NamedTuple):
    model: str  # the class in transformers
    config: dict
    inputs: object
    optimizer: str = ""  # ONNX Runtime's name for it


FAMILIES = {
    "bert": Family("BertModel", BLOCKS | {"vocab_size": WORDS}, text, "bert"),
    "gpt2": Family("GPT2Model", LAYERS | {"vocab_size": WORDS, "use_cache": False}, text, "gpt2"),
    "llama": Family(
        "LlamaModel",
        BLOCKS | {"vocab_size": WORDS, "num_key_value_heads": 2, "use_cache": False},
        text,
        "gpt2",
    ),
    "t5": Family("T5EncoderModel", LAYERS | {"vocab_size": WORDS, "d_kv": 16, "d_ff": 128}, text, "t5"),
    "vit": Family("ViTModel", BLOCKS | {"image_size": 32, "patch_size": 8}, images, "vit"),
    "wav2vec2": Family("Wav2Vec2Model", BLOCKS | {"conv_dim": [32] * 7}, sound, "bert"),
    "resnet": Family(
        "ResNetModel", {"embedding_size": 16, "hidden_sizes": [32, 64], "depths": [1, 2]}, images
    ),
}


class Named(torch.nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors):
        return self.model(**dict(zip(self.names, tensors, strict=True))).last_hidden_state


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    import transformers

    @cache
    def export(name):
        family, path = FAMILIES[name], tmp_path_factory.mktemp(name) / "model.onnx"
        kind, inputs = getattr(transformers, family.model), family.inputs(np.random.default_rng(0), 2, 9)
        torch.manual_seed(0)
        module = Named(kind(kind.config_class(**family.config, attn_implementation="eager")), list(inputs))
        for each in module.parameters():  # a bias of 0 or a scale of 1 would hide a fault
            each.data += torch.randn_like(each) * 0.05
        axes = {0: "batch"} if family.inputs is images else {0: "batch", 1: "length"}
        options = {"input_names": list(inputs), "dynamic_axes": dict.fromkeys(inputs, axes)}
        tensors = tuple(map(torch.from_numpy, inputs.values()))
        torch.onnx.export(module.eval(), tensors, path, opset_version=18, dynamo=False, **options)
        return path

    return export


def extended(family, source, target):
    session(source, LEVELS.ORT_ENABLE_EXTENDED, target)


def transformer(family, source, target):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), family.optimizer, HEADS, WIDTH, opt_level=1).save_model_to_file(str(target))


def loaded(source):
    """The quantizers insist that the domain is imported."""
    model = onnx.load(source)
    if all(each.domain != "com.microsoft" for each in model.opset_import):
        model.opset_import.add(domain="com.microsoft", version=1)
    return model


#: Seven bits, as ONNX Runtime's products of eight saturate on a processor without VNNI.
INT8 = {
    "per_channel": True,
    "reduce_range": True,
    "extra_options": {"DefaultTensorType": onnx.TensorProto.FLOAT},
}


def dynamic(family, source, target):
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(loaded(source), target, ["MatMul", "Attention", "EmbedLayerNormalization"], **INT8)


def static(family, source, target):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        get_next = partial(
            next, (family.inputs(np.random.default_rng(seed), 4, 9) for seed in range(4)), None
        )

    form = {
        "quant_format": quantization.QuantFormat.QOperator,
        "activation_type": quantization.QuantType.QUInt8,
    }
    quantization.quantize_static(source, target, Reader(), **form, **INT8)


def four_bits(family, source, target, form="QOperator", operators=("MatMul", "Gather")):
    from onnxruntime.quantization import QuantFormat
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    options = {"quant_format": QuantFormat[form], "op_types_to_quantize": operators}
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=False, **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def four_bits_qdq(family, source, target):
    four_bits(family, source, target, "QDQ", ("MatMul",))


#: Each has the operators that its tools must have brought in.
RECIPES = [
    ("bert", [transformer], "SkipLayerNormalization BiasGelu"),
    ("bert", [transformer, dynamic, extended], "DynamicQuantizeMatMul"),
    ("bert", [four_bits], "MatMulNBits GatherBlockQuantized"),
    ("gpt2", [transformer, extended], "FastGelu"),
    ("gpt2", [dynamic, extended], "DynamicQuantizeMatMul"),
    ("llama", [extended], "QuickGelu SimplifiedLayerNormalization"),
    ("llama", [four_bits, extended], "MatMulNBits GatherBlockQuantized"),
    ("llama", [dynamic, extended], "MatMulIntegerToFloat"),
    ("t5", [transformer, extended], "SkipSimplifiedLayerNormalization"),
    ("t5", [dynamic, extended], "MatMulIntegerToFloat"),
    ("t5", [four_bits], "MatMulNBits GatherBlockQuantized"),
    ("vit", [transformer], "SkipLayerNormalization"),
    ("vit", [dynamic, extended], "DynamicQuantizeMatMul"),
    ("vit", [four_bits_qdq], "DequantizeLinear"),
    ("wav2vec2", [transformer, extended], "BiasGelu"),
    ("wav2vec2", [four_bits, extended], "MatMulNBits"),
    ("resnet", [extended], "FusedConv"),
    ("resnet", [static], "QLinearConv QLinearAdd"),
]
NAMES = ["-".join([name, *(tool.__name__ for tool in tools)]) for name, tools, _ in RECIPES]


def assert_matches(path, batches, *, rounds_inputs, cosine=0.999):
    network, theirs = glowcfg.compile(path), session(path)
    for inputs in batches:
        if rounds_inputs:  # a value between two steps may round either way
            assert least_cosine(run(network, inputs)[0], theirs.run(None, inputs)[0]) > cosine
        else:
            assert_close(run(network, inputs), theirs.run(None, inputs), 1e-4)
    if rounds_inputs:
        assert_each_operator_matches(path, batches[0], lambda node: node.op_type != "Constant")
    assert network.report["numpy_steps"] == []


@pytest.mark.parametrize(("name", "tools", "operators"), RECIPES, ids=NAMES)
def test_a_rewritten_model(exported, tmp_path, name, tools, operators):
    family, path, rng = FAMILIES[name], exported(name), np.random.default_rng(1)
    for tool in tools:
        tool(family, path, path := tmp_path / f"{tool.__name__}.onnx")
    assert set(operators.split()) <= {node.op_type for node in onnx.load(path).graph.node}
    batches = [family.inputs(rng, *sizes) for sizes in ((3, 7), (1, 12))]
    assert_matches(path, batches, rounds_inputs=dynamic in tools or static in tools)


def test_fused_minilm_in_int8(models, tmp_path):
    """Its outliers make each step coarse, so one that rounds the other way counts for more."""
    dynamic(None, models / "minilm_fused.onnx", path := tmp_path / "int8.onnx")
    assert {"QAttention", "QEmbedLayerNormalization"} <= {node.op_type for node in onnx.load(path).graph.node}
    inputs = dict(np.load(models / "minilm_fused.inputs.npz"))
    assert_matches(path, [inputs], rounds_inputs=True, cosine=0.99)
