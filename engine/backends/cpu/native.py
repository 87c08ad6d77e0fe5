"""The compiled module. `native/api.h` declares what `lib` holds."""

from importlib import import_module

# By name, since neither mypy nor import-linter can see a module that has no source.
_module = import_module("glowcfg._native")
ffi, lib = _module.ffi, _module.lib
