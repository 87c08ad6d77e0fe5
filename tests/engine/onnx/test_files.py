"""The forms that a model's files take."""

import os
import tracemalloc
import zipfile

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from onnx import helper

import glowcfg
from glowcfg.engine import ir
from glowcfg.engine.onnx import load_model
from tests.engine.onnx.support import assemble, floats, ints, normal, parse, refusal, run

MODEL = parse("g (float[2] x) => (float[2] y) <float[2] w = {3, 4}> { y = Mul(x, w) }")


def result_of(source):
    return run(source, {"x": floats(1, 2)})[0].tolist()


@pytest.mark.parametrize("text", [onnx.printer.to_text(MODEL), text_format.MessageToString(MODEL)])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"# données: a comment\n\n  {text}\n\n",
        lambda text: f"# a comment\n{text}".replace("\n", "\r"),
    ],
)
def test_both_text_syntaxes_as_editors_save_them(tmp_path, text, saved):
    path = tmp_path / "Model.ONNXTXT"
    path.write_bytes(saved(text).encode())
    assert result_of(path) == [3, 8]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"ir_version: 8\ngraph {\n  nod {}\n}", ["protobuf's text syntax", "3:3", "nod"]),
        (
            b"<ir_version: 8>\ng (float[2] x) => (float[2] y) {\n y = Relu(x }",
            ["ONNX's text syntax", "line: 3"],
        ),
        (onnx.printer.to_text(MODEL).encode("utf-16"), ["save it as UTF-8"]),
        (MODEL.SerializeToString(), ["name it .onnx"]),
    ],
)
def test_faulty_text(tmp_path, content, words):
    (tmp_path / "model.onnxtxt").write_bytes(content)
    message = refusal(tmp_path / "model.onnxtxt")
    assert all(word in message for word in words), message


def test_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "saved.zip", "w") as archive:
        archive.writestr("model.onnx", MODEL.SerializeToString())
    assert result_of(tmp_path / "saved.zip") == [3, 8]


def with_external_data(folder, location="weights.bin", **entries):
    """A model whose weight is in `location`. The right data is in weights.bin."""
    folder.mkdir(exist_ok=True)
    (folder / "weights.bin").write_bytes(floats(3, 4).tobytes())
    model = assemble([helper.make_node("Mul", ["x", "w"], ["y"])], {"x": normal(2)})
    weight = model.graph.initializer.add(
        name="w", data_type=1, dims=[2], data_location=onnx.TensorProto.EXTERNAL
    )
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data(tmp_path, monkeypatch):
    (tmp_path / "packed.bin").write_bytes(floats(9, 5, 6, 9).tobytes())
    assert result_of(with_external_data(tmp_path, "packed.bin", offset=4, length=8)) == [5, 12]
    assert result_of(with_external_data(tmp_path)) == [3, 8]
    monkeypatch.chdir(tmp_path)
    assert result_of("model.onnx") == [3, 8]


def test_external_data_of_constant_nodes(tmp_path):
    weight = onnx.numpy_helper.from_array(floats(3, 4))
    nodes = [
        helper.make_node("Constant", [], ["w"], value=weight),
        helper.make_node("Mul", ["x", "w"], ["y"]),
    ]
    options = {"save_as_external_data": True, "size_threshold": 0, "convert_attribute": True}
    onnx.save(assemble(nodes, {"x": normal(2)}), tmp_path / "model.onnx", location="weights.bin", **options)
    assert (tmp_path / "weights.bin").stat().st_size == 8
    assert result_of(tmp_path / "model.onnx") == [3, 8]


def test_external_data_that_is_missing_misplaced_or_the_wrong_size(tmp_path):
    folder = tmp_path / "model"
    with_external_data(tmp_path)
    assert "'absent.bin' cannot be read" in refusal(with_external_data(folder, "absent.bin"))
    assert "outside the model's folder" in refusal(with_external_data(folder, "../weights.bin"))
    assert "outside the model's folder" in refusal(with_external_data(folder, tmp_path / "weights.bin"))
    assert "needs 8 bytes, but the model holds 4" in refusal(with_external_data(folder, offset=4))
    assert "'weights.bin' cannot be read" in refusal(with_external_data(folder, length=800))
    assert "pass the model's path" in refusal(onnx.load(with_external_data(folder), load_external_data=False))


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_to_external_data_is_explained(tmp_path, link):
    path = with_external_data(tmp_path, "link.bin")
    link(tmp_path / "weights.bin", tmp_path / "link.bin")
    assert "symbolic or hard link" in refusal(path)


def test_located_data_may_be_a_link(tmp_path):
    path = with_external_data(tmp_path, "link.bin")
    (tmp_path / "link.bin").symlink_to("weights.bin")
    function, _ = load_model(path, tmp_path.joinpath).import_function({"x": ir.Type.of(normal(2))}, {})
    assert [each.array.tolist() for each in function.of_kind(ir.Constant)] == [[3, 4]]


@pytest.mark.parametrize("indices", [ints(1), ints(0, 1).reshape(1, 2)])
def test_a_sparse_initializer(indices):
    model = assemble([helper.make_node("Add", ["x", "w"], ["y"])], {"x": normal(2)})
    parts = onnx.numpy_helper.from_array(floats(5), "w"), onnx.numpy_helper.from_array(indices)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [1, 2]))
    assert result_of(model) == [[1, 7]]


def test_loading_holds_one_copy_of_the_weights_and_none_of_the_file(tmp_path):
    weights = {"w": normal(1000, 1000)}
    path = tmp_path / "model.onnx"
    onnx.save(
        assemble([helper.make_node("Add", ["x", "w"], ["y"])], {"x": normal(1)}, constants=weights), path
    )
    load_model(MODEL)  # fills the caches
    tracemalloc.start()
    model = load_model(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.1 * weights["w"].nbytes
    path.write_bytes(b"")
    function, _ = model.import_function({"x": ir.Type.of(normal(1))}, {})
    np.testing.assert_array_equal(function.of_kind(ir.Constant)[0].array, weights["w"])


def test_the_callers_message_is_left_alone():
    model = parse("g (float[2] x) => (float[] y) <float[2] w = {3, 4}> { y = Neg(t) t = Mul(x, w) }")
    before = model.SerializeToString()
    assert result_of(model) == [-3, -8]
    assert model.SerializeToString() == before


@pytest.mark.parametrize("external", [False, True])
def test_a_released_weight_is_read_again_unless_its_file_was_overwritten(tmp_path, external):
    weights = {"v": normal(200, 200), "w": normal(200, 200, seed=1)}
    model = assemble([helper.make_node("Sum", ["x", "v", "w"], ["y"])], {"x": normal(1)}, constants=weights)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=external, location="weights.bin")
    loaded = load_model(tmp_path / "model.onnx")

    def constant():
        return loaded.import_function({"x": ir.Type.of(normal(1))}, {}).function.find("w")

    constant().payload.release()
    assert not constant().payload.is_stored
    holder = (tmp_path / ("weights.bin" if external else "model.onnx")).rename(tmp_path / "moved")
    np.testing.assert_array_equal(constant().array, weights["w"])
    holder.write_bytes(bytes(holder.stat().st_size + 1))
    with pytest.raises(glowcfg.Error, match="overwritten after it was loaded"):
        constant().array.sum()
