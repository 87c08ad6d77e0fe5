"""Between torch's tensors and NumPy's arrays, and telling whether a tensor has changed."""

from collections.abc import Hashable, Iterable

import ml_dtypes
import numpy as np
import torch

from glowcfg.engine.backends.cpu.native import ffi, lib
from glowcfg.engine.ir import Array
from glowcfg.errors import InputError


def _require_plain(tensor: torch.Tensor) -> None:
    if not tensor.is_cpu or tensor.layout is not torch.strided:
        found = f"on {tensor.device}" if not tensor.is_cpu else str(tensor.layout)
        raise InputError(f"a tensor is {found}; glowcfg takes dense tensors on the CPU.")


def as_array(tensor: torch.Tensor) -> Array:
    """It shares the tensor's memory."""
    _require_plain(tensor)
    if tensor.dtype is torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy(force=True)


def as_tensor(array: Array) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def fingerprints(tensors: Iterable[torch.Tensor]) -> list[Hashable]:
    """It reads every byte, since torch's own count of changes misses a write through `.data` or NumPy."""
    return [(each.dtype, each.shape, each.stride(), _fingerprint(each)) for each in tensors]


def _fingerprint(tensor: torch.Tensor) -> int:
    _require_plain(tensor)
    if not tensor.is_contiguous():  # in the order of its memory, a tensor with channels last needs no copy
        tensor = tensor.permute(tensor.dim_order()).contiguous()
    return int(lib.gc_fingerprint(ffi.cast("char *", tensor.data_ptr()), tensor.nbytes))
