"""Builds the benchmark models, skipping those that are already there.

python -m benchmarks.make_models FOLDER [NAME ...]

Each is NAME.onnx, with seeded inputs in NAME.inputs.npz and ONNX Runtime's outputs in NAME.ref.npz.
"""

import argparse
import os
import shutil
from functools import partial
from itertools import pairwise
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import

import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from torch import nn

from benchmarks import make_shape_models
from glowcfg.files import replacing

# PyTorch's two exporters. The newer one starts at opset 18.
TORCHSCRIPT = {"dynamo": False, "opset_version": 17}
DYNAMO = {"dynamo": True, "opset_version": 18}
EAGER = {"attn_implementation": "eager"}


def export(module, inputs, path, exporter, output):
    arguments = tuple(map(torch.from_numpy, inputs.values()))
    names = {"input_names": list(inputs), "output_names": [output]}
    torch.onnx.export(module.eval(), arguments, str(path), external_data=False, **names, **exporter)
    return inputs


class OneOutput(nn.Module):
    """A transformers model, called by position and giving one tensor."""

    def __init__(self, model, keywords, output, options):
        super().__init__()
        self.model, self.keywords, self.output, self.options = model, keywords, output, options

    def forward(self, *tensors):
        return self.model(**dict(zip(self.keywords, tensors, strict=True)), **self.options)[self.output]


def published(auto_class, repo, makers, exporter, *, output="logits", loading=None, **calling):
    """The recipe for a model from the Hub. `makers` draws each input."""

    def recipe(path, rng):
        model = getattr(transformers, auto_class).from_pretrained(repo, **(loading or {}))
        inputs = {name: make(rng) for name, make in makers.items()}
        return export(OneOutput(model, list(inputs), output, calling), inputs, path, exporter, output)

    return recipe


def normal(*shape):
    return lambda rng: rng.standard_normal(shape, dtype=np.float32)


def tokens(vocabulary, length):
    return lambda rng: rng.integers(0, vocabulary, (1, length), dtype=np.int64)


def minilm(member, path, rng):
    """As published, with its symbolic dimensions."""
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{member}"), path)
    ids = rng.integers(1000, 30000, (1, 128), dtype=np.int64)
    return {"input_ids": ids, "attention_mask": 1 + 0 * ids, "token_type_ids": 0 * ids}


def perceptron(*widths):
    first, *rest = (nn.Linear(*pair) for pair in pairwise(widths))
    return nn.Sequential(first, *(layer for linear in rest for layer in (nn.ReLU(), linear)))


def tiny_mlp(path, rng):
    return export(perceptron(64, 64, 10), {"x": normal(1, 64)(rng)}, path, TORCHSCRIPT, "y")


def mobilenet(path, rng):
    """MobileNetV2 with seeded weights. One training pass gives its batch norms statistics that suit them."""
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    model = transformers.MobileNetV2ForImageClassification(config).train()
    for norm in (each for each in model.modules() if isinstance(each, nn.BatchNorm2d)):
        norm.momentum = 1.0
        nn.init.ones_(norm.weight)
    with torch.no_grad():
        model(torch.randn(4, 3, 224, 224))
    inputs = {"pixel_values": normal(1, 3, 224, 224)(rng)}
    return export(OneOutput(model, list(inputs), "logits", {}), inputs, path, TORCHSCRIPT, "logits")


class Recommender(nn.Module):
    """DLRM: pooled embeddings and a dense vector, all their dot products, and a perceptron on top."""

    TABLES, ROWS, WIDTH, DENSE, BATCH, BAG = 26, 100_000, 64, 13, 128, 20

    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList(
            [nn.EmbeddingBag(self.ROWS, self.WIDTH, mode="sum") for _ in range(self.TABLES)]
        )
        for weight in self.tables.parameters():
            nn.init.normal_(weight, std=0.1)
        below_diagonal = torch.ones(self.TABLES + 1, self.TABLES + 1).tril(-1)
        self.register_buffer("pairs", below_diagonal.flatten().nonzero()[:, 0])
        self.bottom = perceptron(self.DENSE, 512, 256, self.WIDTH)
        self.top = perceptron(self.WIDTH + len(self.pairs), 512, 256, 1)

    def pool(self, index, indices, offsets):
        if offsets is None:
            return nn.functional.embedding(indices[index], self.tables[index].weight).sum(1)
        return self.tables[index](indices[index], offsets[index])

    def forward(self, dense, indices, offsets=None):
        summary = torch.relu(self.bottom(dense))
        vectors = [summary] + [self.pool(index, indices, offsets) for index in range(self.TABLES)]
        matrix = torch.cat(vectors, 1).reshape(self.BATCH, len(vectors), self.WIDTH)
        products = torch.bmm(matrix, matrix.transpose(1, 2)).flatten(1)
        return torch.sigmoid(self.top(torch.cat([summary, products.index_select(1, self.pairs)], 1)))


def dlrm(exporter, path, rng, *, ragged):
    """Ragged bags, which hold BAG rows on average, come with offsets and export as Loops."""
    tables, batch, bag = Recommender.TABLES, Recommender.BATCH, Recommender.BAG
    inputs = {
        "dense": normal(batch, Recommender.DENSE)(rng),
        "indices": rng.integers(0, Recommender.ROWS, (tables, batch, bag), dtype=np.int64),
    }
    if ragged:
        sizes = rng.multinomial(batch * bag, [1 / batch] * batch, size=tables)
        inputs |= {
            "indices": inputs["indices"].reshape(tables, batch * bag),
            "offsets": sizes.cumsum(1) - sizes,
        }
    return export(Recommender(), inputs, path, exporter, "probability")


IMAGE = {"pixel_values": normal(1, 3, 224, 224)}
RECIPES = {
    "tiny_mlp": tiny_mlp,
    "resnet50": published("AutoModelForImageClassification", "microsoft/resnet-50", IMAGE, TORCHSCRIPT),
    "minilm": partial(minilm, "model.onnx"),
    "minilm_int8": partial(minilm, "model_quantized.onnx"),
    "vit": published(
        "AutoModelForImageClassification", "google/vit-base-patch16-224", IMAGE, TORCHSCRIPT, loading=EAGER
    ),
    "distilgpt2": published(
        "AutoModelForCausalLM",
        "distilbert/distilgpt2",
        {"input_ids": tokens(50257, 64)},
        DYNAMO,
        loading=EAGER,
        use_cache=False,
    ),
    "dlrm": partial(dlrm, TORCHSCRIPT, ragged=True),
    "dlrm_dynamo": partial(dlrm, DYNAMO, ragged=True),
    "dlrm_gather": partial(dlrm, TORCHSCRIPT, ragged=False),
    "mobilenet": mobilenet,
    # Further families, for checking the importer.
    "whisper": published(
        "AutoModelForSpeechSeq2Seq",
        "openai/whisper-tiny",
        {"input_features": normal(1, 80, 3000), "decoder_input_ids": tokens(50257, 8)},
        DYNAMO,
        use_cache=False,
    ),
    "wav2vec2": published(
        "AutoModelForCTC", "facebook/wav2vec2-base-960h", {"input_values": normal(1, 16000)}, TORCHSCRIPT
    ),
    "t5_seq2seq": published(
        "AutoModelForSeq2SeqLM",
        "google-t5/t5-small",
        {"input_ids": tokens(32000, 24), "decoder_input_ids": tokens(32000, 9)},
        DYNAMO,
        loading=EAGER,
        use_cache=False,
    ),
    "dinov2": published("AutoModel", "facebook/dinov2-small", IMAGE, TORCHSCRIPT, output="last_hidden_state"),
    **make_shape_models.RECIPES,
}


def build(name, folder):
    torch.manual_seed(0)
    path = folder / f"{name}.onnx"
    inputs = RECIPES[name](path, np.random.default_rng(0))
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    expected = dict(zip(names, session.run(names, inputs), strict=True))
    for role, arrays in (("inputs", inputs), ("ref", expected)):  # the last file marks the model as whole
        with replacing(folder / f"{name}.{role}.npz") as stream:
            np.savez(stream, **arrays)
    print(f"{name}: {path.stat().st_size / 1e6:.1f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(RECIPES)}; all by default"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in RECIPES]:
        parser.error(f"there is no model {unknown[0]}; expected one of {', '.join(RECIPES)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names or RECIPES:
        if not all((options.folder / f"{name}.{suffix}").exists() for suffix in ("onnx", "ref.npz")):
            build(name, options.folder)


if __name__ == "__main__":
    main()
