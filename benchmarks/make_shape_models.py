"""Recipes for the benchmark models whose shapes vary, and for those in ONNX Runtime's own operators."""

from functools import partial

import numpy as np
import onnx
import torch
from torch import nn

OPSET = 17


def export(module, inputs, outputs, axes, path):
    with torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(torch.from_numpy(value) for value in inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    return inputs


class Decoder(nn.Module):
    """A Llama-style model whose cache of keys and values is plain tensors, in and out."""

    def __init__(self, model):
        super().__init__()
        self.body, self.head = model.model, model.lm_head

    def forward(self, ids, mask, positions, *past):
        x = self.body.embed_tokens(ids)
        cos, sin = (table[:, None] for table in self.body.rotary_emb(x, positions))
        (batch, length), total = ids.shape, mask.shape[1]
        is_earlier = torch.arange(total)[None] <= (torch.arange(length) + total - length)[:, None]
        bias = torch.where(is_earlier & (mask[:, None, None] > 0), 0.0, torch.finfo(torch.float32).min)
        present = []
        for layer, old_keys, old_values in zip(self.body.layers, past[::2], past[1::2], strict=True):
            attention, normal = layer.self_attn, layer.input_layernorm(x)
            width, group = attention.head_dim, attention.num_key_value_groups
            q, k, v = (
                project(normal).view(batch, length, -1, width).transpose(1, 2)
                for project in (attention.q_proj, attention.k_proj, attention.v_proj)
            )
            q, k = (
                t * cos + torch.cat((-t[..., width // 2 :], t[..., : width // 2]), -1) * sin for t in (q, k)
            )
            present += [torch.cat((old_keys, k), 2), torch.cat((old_values, v), 2)]
            k, v = (t[:, :, None].expand(-1, -1, group, -1, -1).flatten(1, 2) for t in present[-2:])
            weights = torch.softmax(q @ k.transpose(2, 3) * width**-0.5 + bias, -1)
            x = x + attention.o_proj((weights @ v).transpose(1, 2).flatten(2))
            x = x + layer.mlp(layer.post_attention_layernorm(x))
        return self.head(self.body.norm(x)), *present


def with_cache(module, layers, heads, width, path, rng):
    """Export a decoder under the names that published language models have."""
    parts = [f"{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]
    inputs = {
        "input_ids": rng.integers(100, 20000, (1, 3)),
        "attention_mask": np.ones((1, 5), np.int64),
        "position_ids": np.arange(2, 5)[None],
    } | {f"past_key_values.{part}": rng.standard_normal((1, heads, 2, width), np.float32) for part in parts}
    axes = {name: {0: "batch_size", 1: "sequence_length"} for name in ("input_ids", "position_ids", "logits")}
    axes["attention_mask"] = {0: "batch_size", 1: "total_sequence_length"}
    for part in parts:
        axes[f"past_key_values.{part}"] = {0: "batch_size", 2: "past_sequence_length"}
        axes[f"present.{part}"] = {0: "batch_size", 2: "total_sequence_length"}
    return export(module, inputs, ["logits", *(f"present.{part}" for part in parts)], axes, path)


def smollm(path, rng):
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32)
    return with_cache(Decoder(model), 30, 3, 64, path, rng)


def derived(source, convert, path, rng):
    """Another form of a model that is already in the folder, with the same inputs."""
    onnx.save(convert(onnx.load(path.with_name(f"{source}.onnx"))), path)
    return dict(np.load(path.with_name(f"{source}.inputs.npz")))


def four_bits(model):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    return quantizer.model.model


def fused(model):
    from onnxruntime.transformers.optimizer import optimize_model

    optimizer = optimize_model(model, "bert", num_heads=12, hidden_size=384, opt_level=0)
    optimizer.topological_sort()
    return optimizer.model


def half(model):
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    converted = OnnxModel(convert_float_to_float16(model, keep_io_types=True))
    converted.topological_sort()
    return converted.model


class Encoder(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state


def t5_encoder(repo, path, rng):
    from transformers import AutoTokenizer, T5EncoderModel

    texts = [
        "translate English to German: The old bridge is closed for repairs until spring.",
        "summarize: It rained.",
    ]
    inputs = dict(AutoTokenizer.from_pretrained(repo)(texts, padding=True, return_tensors="np"))
    model = T5EncoderModel.from_pretrained(repo, attn_implementation="eager", dtype=torch.float32)
    axes = {name: {0: "batch", 1: "length"} for name in (*inputs, "hidden")}
    return export(Encoder(model), inputs, ["hidden"], axes, path)


class Listener(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, audio):
        return self.model(audio).last_hidden_state


def speech(path, rng):
    """wav2vec 2.0's encoder. It takes no mask and normalises over all of time, so padding would change it."""
    from transformers import Wav2Vec2Model

    model = Wav2Vec2Model.from_pretrained("facebook/wav2vec2-base-960h", attn_implementation="eager")
    inputs = {"audio": rng.standard_normal((1, 16000), np.float32)}
    axes = {"audio": {0: "batch", 1: "samples"}, "hidden": {0: "batch", 1: "frames"}}
    return export(Listener(model), inputs, ["hidden"], axes, path)


class Detector(nn.Module):
    """Random weights; 400 boxes, each with 8 scores."""

    def __init__(self):
        super().__init__()
        layers = []
        for before, width in zip((3, 16, 32, 64), (16, 32, 64, 128), strict=True):
            for channels, stride in ((before, 2), (width, 1), (width, 1)):
                layers += [nn.Conv2d(channels, width, 3, stride, 1), nn.SiLU()]
        self.layers = nn.Sequential(*layers, nn.Conv2d(128, 12, 1))
        for convolution in self.layers[::2]:
            nn.init.kaiming_normal_(convolution.weight)

    def forward(self, image):
        y = self.layers(image).flatten(2).sigmoid()
        return y[:, :4].transpose(1, 2) * 320, y[:, 4:]


def detector(path, rng):
    inputs = {"image": rng.standard_normal((1, 3, 320, 320), np.float32)}
    export(Detector(), inputs, ["boxes", "scores"], None, path)
    model = onnx.load(path)
    limits = {"most": np.int64([20]), "overlap": np.float32([0.5]), "least": np.float32([0.55])}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in limits.items()
    )
    operands = ["boxes", "scores", *limits]
    model.graph.node.append(
        onnx.helper.make_node("NonMaxSuppression", operands, ["kept"], center_point_box=1)
    )
    model.graph.output.append(
        onnx.helper.make_tensor_value_info("kept", onnx.TensorProto.INT64, ["found", 3])
    )
    onnx.save(model, path)
    return inputs


#: One that is derived comes after its source.
RECIPES = {
    "smollm": smollm,
    "smollm_q4": partial(derived, "smollm", four_bits),
    "minilm_fused": partial(derived, "minilm", fused),
    "t5": partial(t5_encoder, "google-t5/t5-small"),
    "t5_fp16": partial(derived, "t5", half),
    "flan_t5": partial(t5_encoder, "google/flan-t5-small"),
    "detector": detector,
    "speech": speech,
}
