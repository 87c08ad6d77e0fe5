"""Between torch's tensors and NumPy's arrays, and telling whether a tensor has changed."""

from collections.abc import Hashable, Iterable

import ml_dtypes
import numpy as np
import torch

from glowcfg.engine.backends.native import ffi, lib
from glowcfg.engine.ir import Array
from glowcfg.errors import InputError, ModelError


def _require_plain(tensor: torch.Tensor) -> None:
    if not tensor.is_cpu or tensor.layout is not torch.strided:
        found = f"on {tensor.device}" if not tensor.is_cpu else str(tensor.layout)
        raise InputError(f"a tensor is {found}; glowcfg takes dense tensors on the CPU.")


def as_array(tensor: torch.Tensor) -> Array:
    """It shares the tensor's memory. As in ONNX, a complex tensor has its two parts along a last axis."""
    _require_plain(tensor)
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if tensor.dtype is torch.bfloat16:
        array: Array = tensor.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    else:
        array = tensor.numpy(force=True)
    return array


def as_tensor(array: Array, like: torch.Tensor) -> torch.Tensor:
    """`like` is what torch says that the result is. Its sizes may be symbols."""
    if array.dtype == ml_dtypes.bfloat16:
        tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    else:
        tensor = torch.from_numpy(array)
    if like.is_complex():
        tensor = torch.view_as_complex(tensor)
    sizes = zip(tensor.shape, like.shape, strict=False)
    if tensor.dim() != like.dim() or any(isinstance(due, int) and size != due for size, due in sizes):
        raise ModelError(
            f"torch's ONNX exporter changed the shape of a result from {list(like.shape)} to "
            f"{list(tensor.shape)}. Leave that part to torch, with torch.compiler.disable."
        )
    return tensor.to(like.dtype)


def fingerprints(tensors: Iterable[torch.Tensor]) -> list[Hashable]:
    """It reads every byte, since torch's own count of changes misses a write through `.data` or NumPy."""
    return [(each.dtype, each.shape, each.stride(), _fingerprint(each)) for each in tensors]


def _fingerprint(tensor: torch.Tensor) -> int:
    _require_plain(tensor)
    if not tensor.is_contiguous():  # in the order of its memory, a tensor with channels last needs no copy
        tensor = tensor.permute(tensor.dim_order()).contiguous()
    return int(lib.gc_fingerprint(ffi.cast("char *", tensor.data_ptr()), tensor.nbytes))
