"""Builds `glowcfg._native`: cffi's glue, the executor, and the kernels once for each instruction set."""

import os
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cffi
from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, PlatformError

NATIVE = Path("native")

FLAGS = f"-std=gnu11 -fvisibility=hidden {os.environ.get('GLOWCFG_OPTIMIZATION', '-O3 -g0')}"
# Contraction is off so that a result does not depend on the compiler: kernels ask for FMA where they want it.
# Kernels view one buffer as several types, and rely on integers wrapping.
SEMANTICS = "-ffp-contract=off -fno-math-errno -fno-trapping-math -fno-strict-aliasing -fwrapv"
WARNINGS = "-Wall -Wextra -Wshadow"

SOURCES = {"executor.c": "", "fingerprint.c": "", "pool.c": "", "selection.c": "", "isa/generic.c": ""}
# Haswell, which has AVX2 but cannot prefetch for writing, passes over that instruction.
AVX2 = "-mavx2 -mfma -mf16c -mprfchw"
AVX512 = f"{AVX2} -mavx512f -mavx512bw -mavx512dq -mavx512vl"
X86_SOURCES = {
    "isa/avx2.c": AVX2,
    "isa/avx512.c": AVX512,
    "isa/avx512_vnni.c": f"{AVX512} -mavx512vnni",
    "isa/avx512_bf16.c": f"{AVX512} -mavx512bf16",
}


class BuildNative(build_ext):
    def get_source_files(self) -> list[str]:
        """What the sdist needs."""
        return [str(path) for path in sorted(NATIVE.rglob("*")) if path.suffix in (".c", ".h", ".py")]

    def build_extensions(self) -> None:
        """Without a compiler the rest is installed. With one, a failure is a fault and stops the build."""
        if self._can_compile():
            super().build_extensions()
            return
        self.warn("no C compiler with Python's headers was found, so glowcfg is built without its kernels")
        for extension in self.extensions:
            extension.optional = True  # an editable install then does not look for the file

    def _can_compile(self) -> bool:
        probe = Path(self.build_temp, "probe.c")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_text("#include <Python.h>\n", encoding="utf-8")
        try:
            self.compiler.compile([str(probe)], self.build_temp)
        except (CompileError, PlatformError):
            return False
        return True

    def build_extension(self, extension: Extension) -> None:
        sources = SOURCES | (X86_SOURCES if platform.machine() == "x86_64" else {})
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            extension.extra_objects = list(pool.map(self._compile, sources, sources.values()))
        extension.sources = [self._write_glue(extension.name)]
        extension.include_dirs = [str(NATIVE)]
        extension.libraries = ["m", "pthread"]
        self.force = True  # setuptools cannot see that a header changed
        super().build_extension(extension)

    def _compile(self, source: str, isa_flags: str) -> str:
        flags = f"{FLAGS} {SEMANTICS} {WARNINGS} {isa_flags}".split()
        [compiled] = self.compiler.compile([str(NATIVE / source)], self.build_temp, extra_postargs=flags)
        return str(compiled)

    def _write_glue(self, module: str) -> str:
        ffi = cffi.FFI()
        ffi.cdef((NATIVE / "api.h").read_text(encoding="utf-8"))
        ffi.set_source(module, '#include <stdbool.h>\n#include "api.h"')
        glue = str(Path(self.build_temp, "glue.c"))
        ffi.emit_c_code(glue)
        return glue
