"""The real processor behind an emulated device: its instruction set, threads, arenas and packed weights."""

import copy
import threading
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from glowcfg.engine.backends.native import HAS_KERNELS, ffi, lib
from glowcfg.engine.forks import ForkSafe
from glowcfg.engine.ir import Array
from glowcfg.engine.memory import aligned_bytes
from glowcfg.errors import SettingsError
from glowcfg.host import usable_cores

_ISAS = {"avx512": lib.GC_ISA_AVX512, "avx2": lib.GC_ISA_AVX2, "generic": lib.GC_ISA_GENERIC}


def supported_isas() -> list[str]:
    """The instruction sets that this machine can run, widest first."""
    return [name for name, isa in _ISAS.items() if HAS_KERNELS and lib.gc_isa_supported(isa)]


def _new_pool(threads: int) -> Any:
    pool = lib.gc_pool_create(threads)
    if not pool:
        raise MemoryError
    return ffi.gc(pool, lib.gc_pool_destroy)


class Workspace:
    """What one run writes to, apart from its outputs."""

    def __init__(self, nbytes: int, base_count: int) -> None:
        self.nbytes, self.base_count = nbytes, base_count
        self.arena = ffi.from_buffer(aligned_bytes(nbytes))
        self.bases, self.fault = ffi.new("char *[]", base_count), ffi.new("gc_fault *")


class Processor(ForkSafe):
    """Its plans share its threads, its workspaces, and the weights that they have in common."""

    def __init__(self, isa: str = "auto", threads: int = 0, matmul_precision: str = "fp32") -> None:
        self.multiplies_in_bf16 = matmul_precision == "bf16"
        self.threads = threads or usable_cores()
        self.idle: list[Workspace] = []
        self._weights: WeakValueDictionary[Hashable, Array] = WeakValueDictionary()
        self._shares: dict[int, Processor] = {}
        if HAS_KERNELS:  # the Interpreter needs only the rest
            self._open_kernels(isa)
            self.pool = _new_pool(self.threads)
        super().__init__()

    def _open_kernels(self, isa: str) -> None:
        supported = supported_isas()
        if isa not in ("auto", *supported):
            raise SettingsError(
                f"cpu.isa={isa}: this processor lacks that instruction set. "
                f"Choose from auto, {', '.join(supported)}."
            )
        self.isa_name = supported[0] if isa == "auto" else isa
        self.isa = _ISAS[self.isa_name]
        self.tile = lib.gc_isa_tile(self.isa)
        self.has_vnni = lib.gc_kernel_supported(self.isa, lib.GC_VNNI_GEMM)
        self.has_bf16 = lib.gc_kernel_supported(self.isa, lib.GC_BF16_GEMM)

    def limited_to(self, threads: int) -> "Processor":
        """The same kernels, workspaces and weights, on at most this many threads. 0 sets no limit."""
        if not (HAS_KERNELS and 0 < threads < self.threads):
            return self
        if threads not in self._shares:
            share = copy.copy(self)
            share.threads, share.pool, share._shares = threads, _new_pool(threads), {}
            self._shares.setdefault(threads, share)
        return self._shares[threads]

    def _renew(self) -> None:
        self.lock = threading.Lock()  # for a device that runs one thing at a time

    def lend(self, nbytes: int, base_count: int) -> Workspace:
        """The borrower puts it back among the `idle`. One that an error keeps from that is just collected."""
        try:
            workspace = self.idle.pop()
        except IndexError:
            return Workspace(nbytes, base_count)
        if workspace.nbytes >= nbytes and workspace.base_count >= base_count:
            return workspace
        # Sizes that creep up, as a decoder's do, should not need fresh pages for each run.
        grown = workspace.nbytes if workspace.nbytes >= nbytes else max(nbytes, workspace.nbytes * 5 // 4)
        base_count = max(base_count, workspace.base_count)
        del workspace
        return Workspace(grown, base_count)

    def contents(self, key: Hashable, load: Callable[[], Array]) -> Array:
        """A weight's memory, which stays cached for as long as some plan holds it."""
        array = self._weights.get(key)
        if array is None:
            array = self._weights[key] = np.require(load(), requirements=["C", "ALIGNED"])
        return array
