"""The forms that a model's files take."""

import os
import threading
import tracemalloc
import zipfile
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from onnx import helper

from glowcfg.engine import ir
from glowcfg.engine.api import open_network
from glowcfg.engine.backends.processor import supported_isas
from glowcfg.engine.journal import Journal
from glowcfg.engine.onnx import load_model
from tests.engine.onnx.support import (
    assemble,
    assert_close,
    compiled,
    configuration,
    floats,
    ints,
    normal,
    oracle,
    parse,
    refusal,
    run,
)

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


def test_external_data_without_a_length_ends_where_its_tensor_does(tmp_path):
    (tmp_path / "packed.bin").write_bytes(floats(9, 5, 6, 9).tobytes())
    assert result_of(with_external_data(tmp_path, "packed.bin", offset=4)) == [5, 12]
    assert result_of(with_external_data(tmp_path, "packed.bin")) == [9, 10]


def test_external_data_that_is_no_plain_file_or_has_no_plain_place(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for location in ("pipe", ".", ""):
        assert "not a regular file" in refusal(with_external_data(tmp_path, location))
    assert "its offset is '-4'" in refusal(with_external_data(tmp_path, offset=-4))
    assert "its length is 'all'" in refusal(with_external_data(tmp_path, length="all"))


@pytest.mark.parametrize(
    ("holder", "runs"),
    [
        ("models--owner--repo/blobs/data", True),
        ("blobs/ab/shared", True),
        ("models--owner--other/blobs/data", False),
        ("models--owner--repo/refs/data", False),
        ("token", False),
    ],
)
@pytest.mark.parametrize("is_direct", [False, True])
def test_in_the_hubs_cache_a_link_may_lead_to_a_blob_and_nowhere_else(tmp_path, holder, runs, is_direct):
    repository, holder = tmp_path / "models--owner--repo", tmp_path / holder
    snapshot = repository / "snapshots" / ("a" * 40) / "onnx"
    for folder in (snapshot, repository / "blobs", holder.parent):
        folder.mkdir(parents=True, exist_ok=True)
    with_external_data(tmp_path).rename(repository / "blobs/model")
    (tmp_path / "weights.bin").rename(holder)
    (repository / "blobs/link").symlink_to(holder)
    (snapshot / "model.onnx").symlink_to("../../../blobs/model")
    (snapshot / "weights.bin").symlink_to(holder if is_direct else "../../../blobs/link")
    if runs:
        assert result_of(snapshot / "model.onnx") == [3, 8]
    else:
        assert "symbolic or hard link" in refusal(snapshot / "model.onnx")


def test_a_linked_folder_does_not_lead_out_of_the_models(tmp_path):
    with_external_data(tmp_path)
    path = with_external_data(tmp_path / "model", "up/weights.bin")
    (tmp_path / "model/up").symlink_to("..")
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


@pytest.mark.parametrize("external", [False, True])
def test_loading_holds_one_copy_of_the_weights_and_none_of_the_file(tmp_path, external):
    weights = {"w": normal(1000, 1000)}
    path = tmp_path / "model.onnx"
    onnx.save(
        assemble([helper.make_node("Add", ["x", "w"], ["y"])], {"x": normal(1)}, constants=weights),
        path,
        save_as_external_data=external,
    )
    load_model(MODEL)  # fills the caches
    tracemalloc.start()
    model = load_model(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 1 <= peak / weights["w"].nbytes < 1.1
    path.write_bytes(b"")
    function, _ = model.import_function({"x": ir.Type.of(normal(1))}, {})
    np.testing.assert_array_equal(function.of_kind(ir.Constant)[0].array, weights["w"])


def test_the_callers_message_is_left_alone():
    model = parse("g (float[2] x) => (float[] y) <float[2] w = {3, 4}> { y = Neg(t) t = Mul(x, w) }")
    before = model.SerializeToString()
    assert result_of(model) == [-3, -8]
    assert model.SerializeToString() == before


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("change", ["overwritten", "touched", "emptied", "deleted"])
def test_a_live_model_keeps_its_weights_whatever_becomes_of_its_file(tmp_path, external, change):
    weight, path = normal(200, 200), tmp_path / "model.onnx"
    model = parse("g (float[N, 200] x) => (float[N, 200] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, path, save_as_external_data=external, location="weights.bin")
    loaded = load_model(path)

    def constant():
        return loaded.import_function({"x": ir.Type.of(normal(1, 200))}, {}).function.find("w")

    constant().payload.release()
    assert not constant().payload.is_stored
    holder = tmp_path / "weights.bin" if external else path
    before = holder.stat()
    if change == "deleted":
        holder.unlink()
    elif change == "touched":
        os.utime(holder, ns=(0, 0))
    else:
        holder.write_bytes(bytes(before.st_size if change == "overwritten" else 0))
        os.utime(holder, ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(constant().array, weight)


def test_a_new_shape_is_right_after_the_file_was_overwritten(tmp_path):
    """Small images and large ones take different kernels, so the filter is packed a second time."""
    model = parse("g (float[1, 64, H, W] x) => (float[] y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(64, 64, 3, 3), "w"))
    onnx.save(model, path := tmp_path / "model.onnx")
    network, before = compiled(path), path.stat()
    network.run({"x": normal(1, 64, 2, 2)})
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    inputs = {"x": normal(1, 64, 32, 32)}
    assert_close(list(network.run(inputs).values()), oracle(model, inputs), 1e-4)


def saved_with_weight(text, weight, path):
    """The loaded model, and the payload of its weight `w`."""
    model = parse(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, path)
    loaded = load_model(path)
    return loaded, loaded.graph.weights["w"].payload


def run_loaded(loaded, x, *settings):
    return open_network(lambda check_room: loaded, configuration(*settings), Journal(), "report").run(
        {"x": x}
    )["y"]


@pytest.mark.parametrize("isa", supported_isas())
@pytest.mark.parametrize(
    ("node", "x", "w"),
    [
        ("MatMul", (3, 130), (130, 203)),
        ("MatMul", (3, 20000), (20000, 1)),
        ("MatMul", (3, 1), (1, 20001)),
        ("MatMul", (3, 5, 70), (3, 70, 101)),
        ("Gemm<transB = 1>", (3, 130), (203, 130)),
        ("Conv", (1, 130, 2, 2), (203, 130, 1, 1)),
        ("Conv<group = 2, strides = [2, 2]>", (1, 62, 6, 6), (90, 31, 3, 2)),
    ],
)
def test_a_packed_weight_is_rebuilt_from_its_panels(tmp_path, monkeypatch, isa, node, x, w):
    monkeypatch.setattr("tempfile.TemporaryFile", Mock(side_effect=AssertionError("nothing is spilled")))
    weight = normal(*w)
    weight.view(np.uint32).flat[:4] = 0x7FA00001, 0x80000000, 1, 0xFF800000  # odd values keep their bits
    text = f"g (float{list(x)} x) => (float[] y) {{ y = {node}(x, w) }}"
    loaded, payload = saved_with_weight(text, weight, tmp_path / "model.onnx")
    first = run_loaded(loaded, normal(*x), f"cpu.isa={isa}")
    assert not payload.is_stored
    np.testing.assert_array_equal(payload.array.view(np.uint32), weight.view(np.uint32))
    np.testing.assert_array_equal(run_loaded(loaded, normal(*x), f"cpu.isa={isa}"), first)


def test_a_weight_outlives_every_form_that_is_made_of_it(tmp_path):
    weight, x = normal(130, 203), normal(3, 130)
    text = "g (float[3, 130] x) => (float[] y) { y = MatMul(x, w) }"
    loaded, payload = saved_with_weight(text, weight, tmp_path / "model.onnx")
    for settings in ([], ["cpu.isa=generic"], ["cpu.matmul_precision=bf16"], ["fp16=convert"], []):
        assert_close([run_loaded(loaded, x, *settings)], [x @ weight], 2e-2)
        assert not payload.is_stored
        np.testing.assert_array_equal(payload.array, weight)


def test_weights_stay_in_memory_where_no_temporary_file_can_be_written(tmp_path, monkeypatch):
    weights = {"w": normal(200, 200)}
    model = assemble([helper.make_node("Add", ["x", "w"], ["y"])], {"x": normal(1)}, constants=weights)
    onnx.save(model, tmp_path / "model.onnx")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    function, _ = load_model(tmp_path / "model.onnx").import_function({"x": ir.Type.of(normal(1))}, {})
    function.find("w").payload.release()
    assert function.find("w").payload.is_stored
    np.testing.assert_array_equal(function.find("w").array, weights["w"])


@pytest.mark.parametrize("has_threads", [True, False])
def test_a_weight_that_two_threads_would_read_arrives_whole(tmp_path, monkeypatch, has_threads):
    weight = np.arange(2**19 + 3, dtype=np.float32)
    model = parse(f"g (float[1] x) => (float[{weight.size}] y) {{ y = Add(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    if not has_threads:
        monkeypatch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError("no new thread")))
    np.testing.assert_array_equal(run(tmp_path / "model.onnx", {"x": floats(0)})[0], weight)
