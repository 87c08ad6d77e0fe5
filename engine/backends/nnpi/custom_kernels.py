"""Custom kernels: the built-in ones for the DSP, and a user's library for the IA cores."""

import ctypes
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.backends.nnpi.network import DevicePrecision, plain, precision_of
from glowcfg.engine.backends.nnpi.support import MAX_RANK
from glowcfg.engine.flags import flag_key
from glowcfg.engine.ir import Array, ElemKind, Node
from glowcfg.errors import InputError, SettingsError, did_you_mean

PATH_FLAG = flag_key("nnpi.injected_ia_op_kernel_path")
_ENTRY_POINT = "glowcfg_ia_kernels_v1"


class DspKernel(NamedTuple):
    """A short program for each element."""

    kind: type[Node]
    elements: tuple[ElemKind, ...]
    program: Callable[..., Node]


_INTEGERS = (ElemKind.INT32, ElemKind.INT64)
DSP_KERNELS = {
    "relu": DspKernel(ir.Relu, (ElemKind.FLOAT, ElemKind.FLOAT16), lambda x: ir.Max(x, ir.Splat(x.type, 0))),
    "equal_int32": DspKernel(ir.CmpEQ, _INTEGERS, ir.CmpEQ),
    "not_equal_int32": DspKernel(ir.CmpNEQ, _INTEGERS, ir.CmpNEQ),
    "less_int32": DspKernel(ir.CmpLT, _INTEGERS, ir.CmpLT),
    "less_or_equal_int32": DspKernel(ir.CmpLTE, _INTEGERS, ir.CmpLTE),
}


def dsp_kernel_for(node: Node) -> str | None:
    for name, kernel in DSP_KERNELS.items():
        if type(node) is kernel.kind and node.operands[0].type.kind in kernel.elements:
            return name
    return None


def dsp_listing(name: str, operands: list[ir.Type]) -> str:
    """The kernel's program for operands of these types, as text."""
    function = ir.Module().create_function(name)
    inputs = [ir.Placeholder(each).named(f"input{index}") for index, each in enumerate(operands)]
    function.save(DSP_KERNELS[name].program(*inputs), "output")
    return ir.to_text(function)


# These three mirror docs/examples/glowcfg_ia.h, which is public: a change needs a new entry point.
class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("count", ctypes.c_int64),
        ("dims", ctypes.c_int64 * MAX_RANK),
        ("rank", ctypes.c_int32),
        ("precision", ctypes.c_int32),
        ("scale", ctypes.c_float),
        ("offset", ctypes.c_int32),
    )


_Run = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(_Tensor), ctypes.c_int32, ctypes.POINTER(_Tensor), ctypes.c_char_p
)


class _Kernel(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_char_p), ("precision", ctypes.c_int32), ("run", _Run))


class IaLibrary:
    """A user's shared library. Loading it runs its code."""

    def __init__(self, path: str) -> None:
        self.path = Path(path).absolute()  # the loader would search the system's folders for a bare name
        try:
            self._library = ctypes.CDLL(str(self.path))
            self.image = self.path.read_bytes()
        except OSError as error:
            raise SettingsError(
                f"{PATH_FLAG}: cannot load {error}. Expected a library built with `cc -shared -fPIC`."
            ) from None
        self.kernels: dict[tuple[str, DevicePrecision], Callable[..., int]] = {}
        if not (list_kernels := getattr(self._library, _ENTRY_POINT, None)):
            raise self._fault(f"has no function {_ENTRY_POINT}. Write it against glowcfg_ia.h.")
        list_kernels.restype = ctypes.POINTER(_Kernel)
        for kernel in list_kernels() or ():
            if not kernel.kind:
                break
            self._add(kernel)

    def _add(self, kernel: _Kernel) -> None:
        name = kernel.kind.decode(errors="replace")
        kind = ir.KINDS.get(name)
        if kind is None:
            raise self._fault(
                f"has a kernel for {name!r}, which is no node kind.{did_you_mean(name, ir.KINDS)}"
            )
        if issubclass(kind, ir.MultiResult | ir.Result | ir.Save) or not kind.operand_fields:
            raise self._fault(f"has a kernel for {name}, but a kernel must read tensors and give one.")
        if not (0 <= kernel.precision < len(DevicePrecision) and kernel.run):
            raise self._fault(f"needs a GLOWCFG_IA_ precision and a function for its {name} kernel.")
        key = name, DevicePrecision(kernel.precision)
        if key in self.kernels:
            raise self._fault(f"has two {key[1].name} kernels for {name}.")
        self.kernels[key] = kernel.run

    def _fault(self, what: str) -> SettingsError:
        return SettingsError(f"{PATH_FLAG}: {self.path} {what}")

    def kernel_for(self, kind: str, first_input: ElemKind) -> Callable[..., int] | None:
        return self.kernels.get((kind, precision_of(first_input)))


@ir.op
class CustomIA(Node):
    """A call of a user's kernel. It exists only in what an NNPI device runs."""

    inputs: tuple[Node, ...]
    result: ir.Type
    kernel: Callable[..., int]
    arguments: bytes  # the attributes of the node that it stands for, as JSON

    @classmethod
    def calling(
        cls, kernel: Callable[..., int], inputs: list[Node], result: ir.Type, attributes: dict[str, object]
    ) -> "CustomIA":
        return cls(tuple(inputs), result, kernel, json.dumps(plain(attributes)).encode())

    def infer(self) -> ir.Type:
        return self.result


def _on_device(type: ir.Type) -> np.dtype[np.generic]:
    return np.dtype(np.int32) if type.kind is ElemKind.INT64 else type.dtype


def _tensor(array: Array, type: ir.Type) -> _Tensor:
    precision = precision_of(type.kind).value
    return _Tensor(array.ctypes.data, type.size, type.dims, type.rank, precision, type.scale, type.offset)


@reference.semantics.register
def _call(node: CustomIA, *operands: Array) -> Array:
    # Copies, so that a kernel that writes to an input harms no weight and no caller's array.
    types = [each.type for each in node.inputs]
    arrays = [np.array(each, _on_device(type), order="C") for each, type in zip(operands, types, strict=True)]
    result = np.zeros(node.dims, _on_device(node.type))
    inputs = (_Tensor * len(arrays))(*map(_tensor, arrays, types))
    if status := node.kernel(inputs, len(arrays), _tensor(result, node.type), node.arguments):
        raise InputError(f"{node.label}: the kernel from {PATH_FLAG} failed with status {status}")
    return result.astype(node.type.dtype, copy=False)
