"""Past each limit comes a refusal that names it, within five seconds and 2 GiB."""

import re
from functools import partial
from pathlib import Path

import onnx
import pytest

from tests.effort import IS_LONG
from tests.stress.child import capped, glowcfg

HEADER = '<ir_version: 8, opset_import: ["": 17, "own": 1]>'


def refusal(*arguments):
    status, err = glowcfg(*arguments, handicap=partial(capped, 2 * 2**30, 5))
    assert status == 2, err
    return err


def growing(first, later):
    return first + "".join(later(f"a{n}", f"a{n + 1}") for n in range(30))


SETTINGS = {
    "aliases": (growing("a0: &a0 [x]\n", lambda a, b: f"{b}: &{b} [{f'*{a},' * 9}]\n"), "1,000,000 values"),
    "values": ("fp16: {keep_fp32: [" + "a," * 4_000_000 + "]}", "1,000,000 values"),
    "values after an escape": ("fp16: {keep_fp32: [C:\\udata," + "a," * 4_000_000 + "]}", "1,000,000 values"),
    "brackets": ("a: " + "[" * 500_000, "32 levels"),
    "nested interpolations": ("cpu:\n  threads: " + "${" * 100_000 + "a" + "}" * 100_000, "limit of"),
    "indentation": ("".join(" " * n + "a:\n" for n in range(1000)), "32 levels"),
    "dashes": ("- " * 400_000, "32 levels"),
    "merges": (growing("a0: &a0 {x: 1}\n", lambda a, b: f"{b}: &{b} {{<<: [{f'*{a},' * 9}]}}\n"), "limit"),
    "references": ("debug:\n  dump_graph_path: " + "${cpu.isa}" * 1_000_001, "150,000 interpolations"),
    "unknown keys": ("".join(f"key{n}: 1\n" for n in range(80_000)), "key0"),
}


@pytest.mark.parametrize("name", SETTINGS if IS_LONG else ["aliases", "brackets"])
def test_config_files(name):
    content, limit = SETTINGS[name]
    Path("a.yaml").write_text(content)
    assert limit in refusal("config", "--config=a.yaml")


@pytest.mark.parametrize("value", ["{0}{0}{0}{0}", "['{0}', '{0}', '{0}', '{0}']"])
def test_interpolations_that_multiply(value):
    Path("config.yaml").write_text(growing("a0: x\n", lambda a, b: f"{b}: {value.format(f'${{{a}}}')}\n"))
    assert "limit of" in refusal("config", "--tree=.", "--resolve")


@pytest.mark.parametrize(
    "setting",
    [
        "--config=",
        "--flagfile=",
        "pipeline.file=",
        "runtime.device_file=",
        "runtime.partition_file=",
        "quantization.load_profile=",
    ],
)
def test_a_file_that_never_ends(setting):
    assert "limit of" in refusal("compile", "model.onnxtxt", f"{setting}/dev/zero")


def test_flagfiles_that_include_each_other():
    for level in range(20):
        Path(str(level)).write_text(f"--flagfile={level + 1}\n" * 10)
    Path("20").write_text("--glow_num_devices=2")
    assert "100,000" in refusal("config", "--flagfile=0")


def test_a_flagfile_full_of_mistakes():
    Path("a.flags").write_text("".join(f"--glow_{n}\n" for n in range(70_000)))
    assert "a.flags:1" in refusal("config", "--flagfile=a.flags")


def test_defaults_lists_that_include_each_other():
    Path("conf/preset").mkdir(parents=True)
    for level in range(20):
        entries = "".join(f"  - level{level + 1}@{side}\n" for side in "ab")
        Path(f"conf/preset/level{level}.yaml").write_text(f"defaults:\n{entries}")
    Path("conf/preset/level20.yaml").write_text("")
    assert "limit" in refusal("config", "--config-dir=conf", "preset=level0")


def parsed(graph):
    return onnx.parser.parse_model(f"{HEADER} {graph}")


@pytest.mark.parametrize("place", ["function", "graph"][: None if IS_LONG else 1])
def test_a_million_nodes(place):
    model = parsed("""g (float[2] x) => (float[2] y) { y = own.F (x) }
        <domain: "own", opset_import: ["": 17]> F (x) => (y) { y = Neg (x) }""")
    owner = model.graph if place == "graph" else model.functions[0]
    more = type(owner)(node=[onnx.helper.make_node("Neg", ["x"], ["unused"])])
    owner.MergeFromString(more.SerializeToString() * 1_000_001)
    onnx.save(model, "large.onnx")
    assert "1,000,000 nodes" in refusal("compile", "large.onnx")


def test_loops_that_unroll_past_a_million_nodes():
    model = parsed("""g (float[2] x) => (float[2] y) <int64 n = {2000}> {
        y = Loop (n, "", x) <body = outer (int64 i, bool c, float[2] b) => (bool c, float[2] a) {
            a = Loop (n, "", b) <body = inner (int64 j, bool d, float[2] e) => (bool d, float[2] f) {
                f = Neg (e)
            }>
        }>
    }""")
    onnx.save(model, "loops.onnx")
    assert "1,000,000 nodes" in refusal("compile", "loops.onnx")


TENSORS = {
    "input": "(float[100000, 100000] x) => (float[?, ?] y) { y = Relu (x) }",
    "constant": """(float[1] x) => (float[?, ?] y) <int64[2] s = {100000, 100000}>
        { c = ConstantOfShape (s)  y = Add (x, c) }""",
    "range": """(float[1] x) => (float[?] y) <float a = {0}, float b = {1e10}, float c = {1}>
        { r = Range (a, b, c)  y = Add (x, r) }""",
    "folded": """(float[1] x) => (float[?, ?] y) <float[1, 2] w = {1, 2}, int64[2] s = {30000, 15000}>
        { t = Tile (w, s)  e = Exp (t)  y = Add (x, e) }""",
    "intermediate": """(float[100000, 1] x) => (float[?, ?] y)
        { t = Transpose (x)  p = MatMul (x, t)  s = Softmax (p)  y = MatMul (s, x) }""",
    "resized": """(float[1, 1, 2, 2] x) => (float[?, ?, ?, ?] y) <float[4] s = {1, 1, 1, 1e9}>
        { y = Resize <mode = "linear"> (x, "", s) }""",
    "padded": """(float[2] x) => (float[?] y) <int64[2] p = {0, 4000000000}>
        { y = Pad <mode = "edge"> (x, p) }""",
    "triangle": "(float[60000, 60000] x) => (float[?, ?] y) { y = Trilu (x) }",
    "identity": "(float[60000, 60000] x) => (float[?, ?] y) { y = EyeLike (x) }",
}


@pytest.mark.parametrize("name", list(TENSORS)[: None if IS_LONG else 4])
def test_tensors_beyond_the_devices_memory(name):
    onnx.save(parsed(f"g {TENSORS[name]}"), "large.onnx")
    assert re.search(r"runtime\.cpu_memory|at compile time, where the limit is", refusal("run", "large.onnx"))


FAR = 2**31 - 1
WINDOWS = {
    "long kernel": f'AveragePool <kernel_shape = [{FAR}, 1], auto_pad = "SAME_UPPER"> (x)',
    "long norm": f'LpPool <kernel_shape = [{FAR}, 1], auto_pad = "SAME_UPPER"> (x)',
    "dilated": f'MaxPool <kernel_shape = [2, 1], dilations = [{FAR}, 1], auto_pad = "SAME_UPPER"> (x)',
    "strided": f"Conv <pads = [{FAR}, 0, 0, 0], strides = [{FAR}, 1]> (x, w)",
    "cropped": f"ConvTranspose <pads = [{2 * FAR}, 0, 0, 0], strides = [{FAR}, 1]> (x, w)",
    "shifted": f'ConvTranspose <output_padding = [{FAR}, 0], auto_pad = "SAME_UPPER"> (x, w)',
}


@pytest.mark.parametrize("name", WINDOWS)
def test_vast_padding_between_small_tensors(name):
    signature = "(float[1, 1, 3, 3] x) => (float[?, ?, ?, ?] y) <float[1, 1, 1, 1] w = {2}>"
    onnx.save(parsed(f"g {signature} {{ [wide] y = {WINDOWS[name]} }}"), "padded.onnx")
    assert re.search(r"node 'wide'.* elements, where the limit is 268,", refusal("run", "padded.onnx"))


@pytest.mark.parametrize("setting", ["generic.num_devices=2000000000", "cpu.threads=2000000000"])
def test_absurd_counts(setting):
    assert setting.partition("=")[0] in refusal("run", "model.onnxtxt", setting)
