"""compile, run and bench, and what they make of bad models and bad inputs."""

import io
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import glowcfg
from tests.effects.table import model
from tests.workflows.models import concat_of_tanh, renamed, rms

X = np.arange(6, dtype=np.float32).reshape(2, 3)
INDICES = np.array([2, 0])


@pytest.fixture(autouse=True)
def _model(run):
    text = "m (float[rows, 3] x, int64[2] at) => (float[rows, 2] y) { y = Gather <axis = 1> (x, at) }"
    onnx.save(model(text), "m.onnx")
    np.savez("in.npz", x=X, at=INDICES)


def refusal(outcome):
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.count("error: ") == 1 and "Traceback" not in outcome.err
    return outcome.err


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def archive(**members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as written:
        for name, content in members.items():
            written.writestr(f"{name}.npy", content)
    return stream.getvalue()


def test_compile_lists_the_tensors_and_gives_the_report(run):
    lines = [line.split() for line in run("compile", "m.onnx", "--dim", "rows=5").out.splitlines()]
    assert ["input", "x", "float32", "[5,", "3]"] in lines and [
        "output",
        "y",
        "float32",
        "[5,",
        "2]",
    ] in lines
    report = run("compile", "--format", "json", "m.onnx", "--inputs", "in.npz").json
    assert report["nodes"]["Gather"] == 1 and report["inert_flags"] == []
    [partition] = report["partitions"]
    assert (partition["backend"], partition["devices"], partition["bytes"]) == ("CPU", [0], 24 + 16 + 16)
    assert sorted(map(str, Path().iterdir())) == ["in.npz", "m.onnx"]


def test_run_writes_the_outputs(run):
    outcome = run("run", "m.onnx", "--inputs", "in.npz", "--outputs", "new/out.npz")
    assert outcome.out.splitlines()[-1].split() == ["y", "float32", "[2,", "2]", "0", "2.5", "5"]
    assert np.load("new/out.npz")["y"].tolist() == [[2, 0], [5, 3]] and "seeded" not in outcome.err


def test_seeded_inputs_are_announced_valid_and_repeatable(run):
    first, again, other = (run("run", "m.onnx", "--dim", "rows=4", "--seed", seed) for seed in "112")
    assert first.status == 0 and "seeded inputs (seed 1)" in first.err
    assert first.out == again.out != other.out


def test_inputs_that_decide_a_shape_are_seeded_if_a_guess_will_do(run):
    onnx.save(model("m (float[8] x) => (int64[1, N] y) { r = Relu (x)  y = NonZero (r) }"), "found.onnx")
    outcome = run("run", "found.onnx", "--outputs", "y.npz")
    assert "A shape depends on the values" not in outcome.err
    assert "A shape depends on the values of x" in run("run", "found.onnx", "debug.dump_graph=true").err
    x = glowcfg.compile("found.onnx").seeded_inputs()["x"]
    assert np.load("y.npz")["y"].tolist() == [np.flatnonzero(x > 0).tolist()]
    onnx.save(model("m (float[8] x, int64[2] to) => (float[A, B] y) { y = Reshape (x, to) }"), "shaped.onnx")
    assert "input 'to'" in (message := refusal(run("run", "shaped.onnx"))) and "--inputs" in message


def test_a_folder_of_batches(run):
    Path("in").mkdir()
    np.savez("in/a.npz", x=X, at=INDICES)
    np.savez_compressed("in/b.npz", x=np.full((1, 3), np.nan, np.float32), at=INDICES)
    Path("in/b.npz").rename("in/B.NPZ")
    Path("in/._a.npz").write_text("what macOS leaves behind")
    outcome = run("run", "m.onnx", "--inputs", "in", "--outputs", "out")
    assert "[*, 2]" in outcome.out and "2 of the 6 values of 'y' are NaN" in outcome.err
    assert {path.name: np.load(path)["y"].shape for path in Path("out").iterdir()} == {
        "a.npz": (2, 2),
        "B.NPZ": (1, 2),
    }
    np.savez("in/c.npz", x=X, at=INDICES + 5)
    assert "in/c.npz: node 'y'" in refusal(run("run", "m.onnx", "--inputs", "in"))


def test_bench(run):
    timing = run("bench", "m.onnx", "--inputs", "in.npz", "--seconds", "0.01", "--format", "json").json
    assert timing["runs"] >= 5 and 0 < timing["fastest_ms"] <= timing["latency_ms"] <= timing["p99_ms"]
    assert timing["runs_per_second"] > 0 and "partitions" in timing
    assert "Median ms" in run("bench", "example:cnn", "--seconds", "0.01").out


@pytest.mark.parametrize("x", [np.asfortranarray(X), X.astype(">f4")], ids=["Fortran", "big-endian"])
@pytest.mark.parametrize("command", ["run", "check"])
def test_any_layout_gives_the_right_answer(run, x, command):
    np.savez("in.npz", x=x, at=INDICES.astype(">i8"))
    np.savez("right.npz", y=X[:, INDICES])
    option = {"run": ["--outputs", "out.npz"], "check": ["--expect", "right.npz", "--tolerance", "0"]}[
        command
    ]
    assert run(command, "m.onnx", "--inputs", "in.npz", *option).status == 0
    assert command == "check" or np.array_equal(np.load("out.npz")["y"], X[:, INDICES])


def test_scalars_short_floats_and_awkward_names_make_the_round_trip(run):
    onnx.save(model("m (bfloat16 file) => (bfloat16 allow_pickle) { allow_pickle = Neg (file) }"), "m.onnx")
    Path("in.npz").write_bytes(archive(file=npy(np.array(3, ml_dtypes.bfloat16))))
    assert run("run", "m.onnx", "--inputs", "in.npz", "--outputs", "out.npz").status == 0
    result = np.load("out.npz")["allow_pickle"].view(ml_dtypes.bfloat16)
    assert (result.shape, float(result)) == ((), -3)
    assert run("check", "m.onnx", "--inputs", "in.npz", "--expect", "out.npz").status == 0


HUGE = npy(X).replace(b"(2, 3), }" + b" " * 12, b"(1000000000000, 3), }")
GOOD = archive(x=npy(X), at=npy(INDICES))
BAD_FILES = {
    "missing input": (archive(x=npy(X)), "input 'at' is missing; expected int64[2]"),
    "misspelt input": (archive(x=npy(X), att=npy(INDICES)), "no input 'att'. Did you mean at?"),
    "unnamed arrays": (archive(arr_0=npy(X), arr_1=npy(INDICES)), "no input 'arr_0'. Its inputs are: x, at"),
    "shape": (archive(x=npy(X.T), at=npy(INDICES)), "'x' has shape [3, 2]; expected float32[rows, 3]"),
    "float64": (archive(x=npy(X.astype(float)), at=npy(INDICES)), "'x' is float64; expected float32"),
    "int32": (archive(x=npy(X), at=npy(INDICES.astype("i4"))), "'at' is int32; expected int64"),
    "objects": (archive(x=npy(X.astype(object)), at=npy(INDICES)), "'x' is object"),
    "huge header": (archive(x=HUGE, at=npy(INDICES)), "lacks the [1000000000000, 3] elements"),
    "short array": (archive(x=npy(X)[:-4], at=npy(INDICES)), "truncated or damaged"),
    "empty array": (archive(x=b"", at=npy(INDICES)), "truncated or damaged"),
    "a set for a header": (archive(x=npy(X).replace(b"{'descr'", b"{{}} #''"), at=npy(INDICES)), "malformed"),
    "no type": (archive(x=npy(X).replace(b"'<f4'", b"(   )"), at=npy(INDICES)), "malformed"),
    "truncated": (GOOD[:-30], "truncated or damaged"),
    "empty": (b"", "an empty file"),
    "npy": (npy(X), "a .npy file, which names no tensor"),
    "csv": (b"1,2,3\n4,5,6\n", "not a .npz file"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "other archive": (GOOD.replace(b"x.npy", b"x.pkl"), "holds x.pkl, which is no array"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_tensor_file_is_named_with_its_fault(run, case):
    content, message = BAD_FILES[case]
    Path("in.npz").write_bytes(content)
    error = refusal(run("run", "m.onnx", "--inputs", "in.npz", "--outputs", "out.npz"))
    assert "in.npz" in error and message in error and "pickle" not in error
    assert not Path("out.npz").exists()


def test_no_damaged_byte_gets_past_as_anything_but_a_refusal(run):
    from glowcfg import InputError
    from glowcfg.engine.model_source import open_model
    from glowcfg.engine.tools.tensor_files import read_tensors

    specs = open_model("m.onnx").inputs
    np.savez_compressed("packed.npz", x=X, at=INDICES)
    for whole in GOOD, Path("packed.npz").read_bytes():
        for at in range(0, len(whole), 3):
            Path("in.npz").write_bytes(whole[:at] + bytes([whole[at] ^ 0x89]) + whole[at + 1 :])
            try:
                read = read_tensors(Path("in.npz"), specs)
            except InputError:
                continue
            assert np.array_equal(read["x"], X) and np.array_equal(read["at"], INDICES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m.onnx", "leaves rows open. Give --dim rows=N"),
        ("m.onnx --dim row=2", "Did you mean rows?"),
        ("m.onnx --dim rows", "expected NAME=SIZE"),
        ("m.onnx --dim rows=-1", "expected a whole number"),
        ("m.onnx --dim rows=1000000000000", "bytes"),
        ("m.onnx --dim rows=2 --inputs in.npz", "Leave out --dim"),
        ("m.onnx --inputs absent.npz", "cannot read absent.npz"),
        ("m.onnx --inputs in.npz --html in.npz", "would overwrite the inputs"),
        ("m.onnx --inputs in.npz --html ./m.onnx", "would overwrite the model"),
        ("absent.onnx", "absent.onnx"),
        ("example:dlmr", "Did you mean dlrm?"),
        ("example:cnn generic.num_device=2", "generic.num_devices"),
        ("example:cnn +generic.num_device=2", "generic.num_devices"),
    ],
)
@pytest.mark.parametrize("command", ["compile", "run"])
def test_bad_arguments(run, command, arguments, message):
    assert message in refusal(run(command, *arguments.split()))


def test_more_bad_arguments(run):
    Path("none").mkdir()
    assert "holds no .npz file" in refusal(run("bench", "m.onnx", "--inputs", "none"))
    assert "above 0" in refusal(run("bench", "example:cnn", "--seconds", "0"))
    assert "overwrite the inputs" in refusal(
        run("run", "m.onnx", "--inputs", "in.npz", "--outputs", "in.npz")
    )
    assert "cannot write none" in refusal(run("run", "m.onnx", "--inputs", "in.npz", "--outputs", "none"))


@pytest.mark.parametrize("command", ["run", "bench", "check", "bisect", "profile"])
def test_an_index_out_of_range(run, command):
    np.savez("in.npz", x=X, at=np.array([0, 3]))
    error = refusal(run(command, "m.onnx", "--inputs", "in.npz"))
    assert "node 'y' (Gather)" in error and " 3" in error


def test_bad_models(run):
    whole = Path("m.onnx").read_bytes()
    Path("m.onnx").write_bytes(whole[: len(whole) // 2])
    assert "truncated" in refusal(run("run", "m.onnx"))
    Path("m.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    assert "git lfs pull" in refusal(run("compile", "m.onnx"))
    unknown = model("m (float[2] x) => (float[2] c) { a = test.Foo (x)  b = test.Foo (a)  c = test.Bar (b) }")
    unknown.opset_import.add(domain="test", version=1)
    onnx.save(renamed(unknown, a="first", b="second", c="third"), "m.onnx")
    lines = refusal(run("compile", "m.onnx")).splitlines()
    for words in ("test.Foo", "2", "first", "second"), ("test.Bar", "1", "third"):
        assert any(all(word in line for word in words) for line in lines)


@pytest.mark.parametrize("command", ["compile", "run", "check", "profile"])
def test_a_flag_that_did_nothing_is_warned_of_or_refused(run, command):
    onnx.save(concat_of_tanh(), "m.onnx")
    line = [
        command,
        "m.onnx",
        "generic.sink_tanh_below_concat=true",
        *["--seconds", "0.01"] * (command == "profile"),
    ]
    assert "did nothing" not in run(*line, "--strict").err
    outcome = run(*line, "fp16.clip_to_fp16=true", "--format", "json")
    assert outcome.status == 0 and outcome.json["inert_flags"] == ["fp16.clip_to_fp16"]
    assert outcome.err.count("warning: fp16.clip_to_fp16 did nothing: it needs fp16.convert_to_fp16.") == 1
    assert "it needs fp16.convert_to_fp16" in refusal(run(*line, "fp16.clip_to_fp16=true", "--strict"))


def test_strict_waits_for_the_run_and_then_writes_no_outputs(run):
    assert run("run", "example:cnn", "onnxifi.save_io=true", "--strict").status == 0
    assert "when the network runs" in refusal(
        run("compile", "example:cnn", "onnxifi.save_io=true", "--strict")
    )
    refusal(run("run", "example:cnn", "generic.max_queue_size=5", "--strict", "--outputs", "out.npz"))
    assert not Path("out.npz").exists()


def test_names_from_a_model_stay_text(run):
    made = rms()
    made.graph.output[0].name = made.graph.node[-1].output[0] = "[red]y\x1b[2J"
    onnx.save(made, "m.onnx")
    for command in "compile", "run", "check":
        assert r"[red]y\x1b[2J" in run(command, "m.onnx").out
