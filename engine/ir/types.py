"""Tensor types: an element kind, static dimensions and, for quantized kinds, a scale and offset."""

from dataclasses import dataclass, replace
from enum import Enum
from math import prod
from typing import Any, NamedTuple, Self, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Dims: TypeAlias = tuple[int, ...]


class Family(Enum):
    FLOAT = "float"
    INTEGER = "integer"
    BOOL = "bool"
    QUANTIZED = "quantized"
    FUSED = "fused"  # quantized by row, with each row's scale and offset stored inside it


class ElemKind(Enum):
    """What one element is. The value is the name that Glow's files use."""

    dtype: np.dtype[Any]
    family: Family

    def __new__(cls, label: str, dtype: DTypeLike = np.void, family: Family = Family.FLOAT) -> Self:
        kind = object.__new__(cls)
        kind._value_, kind.dtype, kind.family = label, np.dtype(dtype), family
        return kind

    # Glow's kinds, in Glow's order.
    FLOAT = "float", np.float32, Family.FLOAT
    FLOAT16 = "float16", np.float16, Family.FLOAT
    BFLOAT16 = "bfloat16", ml_dtypes.bfloat16, Family.FLOAT
    FLOAT64 = "float64", np.float64, Family.FLOAT
    INT8Q = "i8", np.int8, Family.QUANTIZED
    UINT8Q = "ui8", np.uint8, Family.QUANTIZED
    INT16Q = "i16", np.int16, Family.QUANTIZED
    INT32Q = "i32", np.int32, Family.QUANTIZED
    UINT8 = "uindex8", np.uint8, Family.INTEGER
    INT32 = "index32", np.int32, Family.INTEGER
    INT64 = "index64", np.int64, Family.INTEGER
    UINT8_FUSED = "ui8fused", np.uint8, Family.FUSED
    UINT8_FUSED_FP16 = "ui8fusedfp16", np.uint8, Family.FUSED
    UINT4_FUSED_FP16 = "ui4fusedfp16", np.uint8, Family.FUSED
    UINT4_FUSED = "ui4fused", np.uint8, Family.FUSED
    BOOL = "bool", np.bool_, Family.BOOL
    INT64Q = "i64", np.int64, Family.QUANTIZED

    # Kinds that only ONNX has.
    INT8 = "index8", np.int8, Family.INTEGER
    INT16 = "index16", np.int16, Family.INTEGER
    UINT16 = "uindex16", np.uint16, Family.INTEGER
    UINT32 = "uindex32", np.uint32, Family.INTEGER
    UINT64 = "uindex64", np.uint64, Family.INTEGER

    @classmethod
    def of(cls, dtype: DTypeLike) -> "ElemKind":
        """The unquantized kind that holds `dtype`."""
        return _PLAIN_KINDS[np.dtype(dtype)]

    @property
    def is_float(self) -> bool:
        return self.family is Family.FLOAT

    @property
    def is_integer(self) -> bool:
        return self.family is Family.INTEGER

    @property
    def is_quantized(self) -> bool:
        return self.family is Family.QUANTIZED

    def __repr__(self) -> str:
        return f"ElemKind.{self.name}"


_PLAIN_KINDS = {kind.dtype: kind for kind in ElemKind if kind.family not in (Family.QUANTIZED, Family.FUSED)}


class Quantization(NamedTuple):
    """The integer `q` stands for the real number `scale * (q - offset)`."""

    kind: ElemKind
    scale: float
    offset: int


@dataclass(frozen=True, slots=True)
class Type:
    kind: ElemKind
    dims: Dims
    scale: float = 1.0
    offset: int = 0

    @classmethod
    def of(cls, array: Array) -> Self:
        return cls(ElemKind.of(array.dtype), array.shape)

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> int:
        return prod(self.dims)

    @property
    def nbytes(self) -> int:
        return prod(self.dims) * self.kind.dtype.itemsize

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.kind.dtype

    @property
    def quantization(self) -> Quantization | None:
        return Quantization(self.kind, self.scale, self.offset) if self.kind.is_quantized else None

    def with_dims(self, *dims: int) -> "Type":
        return Type(self.kind, dims, self.scale, self.offset)

    def with_kind(self, kind: ElemKind) -> "Type":
        return Type(kind, self.dims)

    def with_quantization(self, quantization: Quantization) -> "Type":
        kind, scale, offset = quantization
        return replace(self, kind=kind, scale=float(np.float32(scale)), offset=offset)

    def __str__(self) -> str:
        shape = ", ".join(map(str, self.dims))
        if self.kind.is_quantized:
            return f"{self.kind.value}(scale {self.scale:g}, offset {self.offset})[{shape}]"
        return f"{self.kind.value if self.kind.family is Family.FUSED else self.dtype.name}[{shape}]"
