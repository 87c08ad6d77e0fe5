"""The compiled module. `native/api.h` declares what `lib` holds."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from glowcfg.errors import HostError

#: False where glowcfg was installed without a C compiler.
HAS_KERNELS = find_spec("glowcfg._native") is not None


def require_kernels() -> None:
    if not HAS_KERNELS:
        raise HostError(
            "glowcfg was installed without its kernels, since there was no C compiler. To get them, install "
            "GCC or Clang and Python's headers (on Debian, `apt install build-essential python3-dev`), and "
            "then install glowcfg again with pip's `--force-reinstall --no-deps --no-cache-dir`. The "
            "Interpreter runs a model without them, slowly: add the setting onnxifi=interpreter."
        )


class _NotBuilt:
    """Has a name for each constant, so that the backend's tables can be imported, and nothing else."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if not name.startswith("GC_"):
            require_kernels()
        return name


ffi: Any = _NotBuilt()
lib: Any = _NotBuilt()
if HAS_KERNELS:
    # By name, since neither mypy nor import-linter can see a module that has no source.
    _module = import_module("glowcfg._native")
    ffi, lib = _module.ffi, _module.lib
