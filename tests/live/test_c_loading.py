"""A C library has the program's values however it was loaded."""

import subprocess
import sysconfig

from glowcfg import Application
from glowcfg.composition.config import snapshot_of
from glowcfg.output.c_header import header
from tests.composition.support import python, write

EXTENSION = """
#include <Python.h>
static PyObject *get(PyObject *self, PyObject *none) { return PyLong_FromLong(rate()); }
static PyMethodDef methods[] = {{"rate", get, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "extension", 0, -1, methods};
PyMODINIT_FUNC PyInit_extension(void) { return PyModule_Create(&module); }
"""
PROGRAM = """
import ctypes, multiprocessing
from cffi import FFI
import glowcfg

glowcfg.define("rate", 1, "A rate.")
EARLY = ctypes.CDLL("./early.so")

def in_worker():
    return EARLY.rate()

@glowcfg.main()
def main(_):
    import extension

    ffi = FFI()
    ffi.cdef("int rate(void); int linked_rate(void);")
    reads = [EARLY.rate, extension.rate, ctypes.CDLL("./late.so").rate, ffi.dlopen("./by_cffi.so").rate]
    outer = glowcfg.load_library(ffi, "outer.so")
    reads += [outer.rate, outer.linked_rate]
    print(*(read() for read in reads))
    open("a.toml", "w").write("rate = 6")
    glowcfg.reload()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*(read() for read in reads), pool.apply(in_worker))
    try:
        ctypes.CDLL("./stale.so")
    except glowcfg.SettingsError as error:
        print("no longer matches" in str(error))

if __name__ == "__main__":
    main()
"""


def build(name, body, *options, default=1):
    application = Application()
    application.define("rate", default, "A rate.")
    text = header(list(snapshot_of(application.compose()).registry.flags.values()))
    source = write(f"{name}.c", (text + body).encode())
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", f"{name}.so", *options], check=True)


def test_every_way_of_loading_gives_the_programs_values_and_counts_as_a_read(tmp_path):
    body = "int rate(void) { return FLAGS_rate; }"
    build("early", body)
    for name in ("late", "by_cffi"):
        write(f"{name}.so", (tmp_path / "early.so").read_bytes())
    build("stale", body, default=2)
    build("inner", "int inner_rate(void) { return FLAGS_rate; }")
    linking = "int inner_rate(void); int linked_rate(void) { return inner_rate(); }"
    build("outer", body + linking, tmp_path / "inner.so")
    build("extension", f"static {body}{EXTENSION}", f"-I{sysconfig.get_path('include')}")
    done = python(write("program.py", PROGRAM), "--config", write("a.toml", "rate = 5"), "--strict")
    assert done.stdout == "5 5 5 5 5 5\n6 6 6 6 6 6 6\nTrue\n"
