import numpy as np
import pytest

import glowcfg
from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind
from glowcfg.errors import InputError, SettingsError
from tests.engine.backends.devices import EXAMPLES, Compiled, backend, build_library
from tests.engine.backends.nnpi.nodes import half, int64
from tests.engine.passes.graphs import i8, q, x, y

PATH = "nnpi.injected_ia_op_kernel_path"
IA, DSP = {"nnpi.enable_custom_ia_kernels": True}, {"nnpi.enable_custom_dsp_kernels": True}
# Each kernel gives an answer that the built-in operator would not, made from what it was told.
PROBES = """
#include <stdio.h>
#define KERNEL(name) \\
    int name(const glowcfg_ia_tensor *in, int32_t n, const glowcfg_ia_tensor *out, const char *attributes)
KERNEL(fail) { return 7; }
KERNEL(alpha) {
    *(float *)in->data = 99;
    return sscanf(attributes, "{\\"alpha\\": %f", (float *)out->data) != 1;
}
KERNEL(facts) {
    int8_t *y = out->data;
    y[0] = n, y[1] = in[1].rank, y[2] = in[1].dims[1], y[3] = in[1].offset;
    y[4] = out->scale, y[5] = out->count;
    return in->precision != GLOWCFG_IA_INT8;
}
KERNEL(swap) { int32_t *a = in->data, *y = out->data; y[0] = a[1], y[1] = a[0]; return 0; }
"""
TABLE = """
    {"Relu", GLOWCFG_IA_FLOAT32, fail}, {"LeakyRelu", GLOWCFG_IA_FLOAT32, alpha},
    {"Add", GLOWCFG_IA_INT8, facts}, {"Neg", GLOWCFG_IA_INT32, swap}
"""


def library(folder, table, entry="glowcfg_ia_kernels_v1"):
    listing = f"static const glowcfg_ia_kernel kernels[] = {{{table}, {{0}}}}; return kernels;"
    head = '#pragma GCC diagnostic ignored "-Wunused-parameter"\n#include "glowcfg_ia.h"'
    (folder / "k.c").write_text(f"{head}{PROBES}const glowcfg_ia_kernel *{entry}(void) {{ {listing} }}")
    return IA | {PATH: build_library(folder / "k.c", folder / "k.so")}


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    return library(tmp_path_factory.mktemp("probes"), TABLE)


def test_the_example_gives_the_device_a_sine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = IA | {PATH: build_library(EXAMPLES / "ia_kernels.c", "ia_kernels.so")}
    compiled = Compiled(ir.Sin(ir.Sin(x(2, 5))), settings=settings).check()
    assert compiled.network.extension_paths == [str(tmp_path / "ia_kernels.so")] * 2
    assert not compiled.executable.numpy_nodes
    assert "no Sin operator" in backend(settings).why_unsupported(ir.Sin(half(3)))


def test_a_kernel_gets_the_attributes_of_a_node_that_would_be_lowered_and_cannot_harm_its_input(probes):
    given = np.ones(1, np.float32)
    found = Compiled(ir.LeakyRelu(x(1), 0.25), settings=probes, optimized=True).executable.run({"x": given})
    assert (found["out0"], given) == (0.25, 1)


def test_a_kernel_gets_the_descriptors(probes):
    total = ir.Add(q(2, 3), q(2, 3, offset=-5, name="r"), quantization=i8(4))
    steps = np.zeros((2, 3), np.int8)
    found = Compiled(total, settings=probes).executable.run({"q": steps, "r": steps})
    assert found["out0"].ravel().tolist() == [2, 2, 3, -5, 4, 6]


def test_a_kernel_sees_int64_as_int32(probes):
    found = Compiled(ir.Neg(int64(2)), settings=probes).executable.run({"x": np.array([-1, 2])})["out0"]
    assert (found.dtype, found.tolist()) == (np.int64, [2, -1])


def test_a_status_fails_the_request(probes):
    with pytest.raises(InputError, match=r"node 'relu' .* status 7"):
        Compiled(ir.Relu(x(3)).named("relu"), settings=probes).check()


def test_dsp_kernels_come_before_ia_kernels(probes):
    compiled = Compiled(ir.Relu(x(9)), settings=probes | DSP).check()
    assert len(compiled.layers("custom_dsp")) == 1 and PATH not in compiled.effects


@pytest.mark.parametrize("kind", [ir.CmpEQ, ir.CmpNEQ, ir.CmpLT, ir.CmpLTE])
def test_the_dsp_compares_integers_only(kind):
    integers = (x(99, kind=ElemKind.INT32, name=name) for name in "ij")
    assert len(Compiled(kind(*integers), kind(x(9), y(9)), settings=DSP).check().layers("custom_dsp")) == 1


def test_the_casts_need_no_library():
    number = ir.ConvertTo(x(9), ElemKind.INT32)
    assert IA.keys() <= Compiled(ir.ConvertTo(number, ElemKind.BOOL), settings=IA).check().effects.keys()


def test_both_kinds_of_kernel_can_be_dumped(probes, tmp_path):
    settings = probes | DSP | {"nnpi.dump_custom_kernel_files": True}
    compiled = Compiled(ir.Relu(x(3)), ir.Neg(int64(2, name="n")), settings=settings, folder=tmp_path)
    assert "Max(%input0" in (tmp_path / "custom_dsp_kernels_f.txt").read_text()
    assert (tmp_path / "custom_ia_kernels_f.so").read_bytes() == compiled.backend.library.path.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TABLE, "other"), "has no function glowcfg_ia_kernels_v1"),
        (('{"Rellu", 0, fail}',), "no node kind. Did you mean Relu"),
        (('{"TopK", 0, fail}',), "must read tensors and give one"),
        (('{"Relu", 9, fail}',), "needs a GLOWCFG_IA_ precision"),
        (('{"Relu", 0, 0}',), "and a function"),
        (('{"Relu", 0, fail}, {"Relu", 0, swap}',), "two FLOAT32 kernels for Relu"),
    ],
)
def test_a_library_that_breaks_the_interface_is_refused(arguments, message, tmp_path):
    with pytest.raises(SettingsError, match=f"{PATH}: .*{message}"):
        backend(library(tmp_path, *arguments))


@pytest.mark.parametrize("path", ["missing.so", EXAMPLES / "ia_kernels.c", EXAMPLES])
def test_what_is_no_library_is_refused_but_only_if_it_is_to_be_used(path):
    assert backend({PATH: str(path)}).library is None
    with pytest.raises(SettingsError, match=f"{PATH}: cannot load .*-shared"):
        backend(IA | {PATH: str(path)})


@pytest.mark.parametrize(
    ("name", "content", "option"),
    [
        ("c.yaml", "nnpi: {injected_ia_op_kernel_path: k.so}", "--config"),
        ("c.flags", "--glow_injected_ia_op_kernel_path=k.so", "--flagfile"),
    ],
)
def test_no_file_can_name_a_library(name, content, option, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(SettingsError, match="no file may set it"):
        glowcfg.compose([f"{option}={tmp_path / name}"])
