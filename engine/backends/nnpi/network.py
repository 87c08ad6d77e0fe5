"""The device's own form of a function: named tensors, each with a descriptor, and layers between them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, is_dataclass
from enum import Enum, auto
from math import isfinite
from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.ir import Dims, ElemKind

FORMAT_VERSION = 1


class DevicePrecision(Enum):
    """Numbered as `glowcfg_ia.h` numbers them."""

    FLOAT32 = 0
    FLOAT16 = 1
    INT8 = 2
    UINT8 = 3
    INT32 = 4
    BOOLEAN = 5


class Scheme(Enum):
    """gemmlowp is a scale and an offset, symlowp a scale alone, and PCQ has them for each channel."""

    NONE = auto()
    GEMMLOWP = auto()
    SYMLOWP = auto()
    GEMMLOWP_PCQ = auto()
    SYMLOWP_PCQ = auto()
    GEMMLOWP_PCQ_FUSED = auto()
    GEMMLOWP_PCQ_FUSED_FP16 = auto()
    GEMMLOWP_PCQ_4BIT_FUSED_FP16 = auto()


class Lengths(Enum):
    NNPI_LENGTH_VARIABLE = auto()
    NNPI_LENGTH_ALL_ONE = auto()


_FORMS = {
    ElemKind.FLOAT: (DevicePrecision.FLOAT32, Scheme.NONE),
    ElemKind.FLOAT16: (DevicePrecision.FLOAT16, Scheme.NONE),
    ElemKind.INT32: (DevicePrecision.INT32, Scheme.NONE),
    ElemKind.UINT8: (DevicePrecision.UINT8, Scheme.NONE),
    ElemKind.BOOL: (DevicePrecision.BOOLEAN, Scheme.NONE),
    ElemKind.INT8Q: (DevicePrecision.INT8, Scheme.GEMMLOWP),
    ElemKind.UINT8Q: (DevicePrecision.UINT8, Scheme.GEMMLOWP),
    ElemKind.INT32Q: (DevicePrecision.INT32, Scheme.GEMMLOWP),
    ElemKind.UINT8_FUSED: (DevicePrecision.UINT8, Scheme.GEMMLOWP_PCQ_FUSED),
    ElemKind.UINT8_FUSED_FP16: (DevicePrecision.UINT8, Scheme.GEMMLOWP_PCQ_FUSED_FP16),
    ElemKind.UINT4_FUSED_FP16: (DevicePrecision.UINT8, Scheme.GEMMLOWP_PCQ_4BIT_FUSED_FP16),
}
_KINDS = {form: kind for kind, form in _FORMS.items()}
_PER_TENSOR = (Scheme.GEMMLOWP, Scheme.SYMLOWP)
_PER_CHANNEL = (Scheme.GEMMLOWP_PCQ, Scheme.SYMLOWP_PCQ)
# By rank: the usual layout, and the alternative one.
_LAYOUTS = {0: ("C", "C"), 1: ("C", "C"), 2: ("NC", "CN"), 3: ("CHW", "CHW")}
_LAYOUTS |= {4: ("ANY", "NHWC"), 5: ("ANY", "NDHWC"), 6: ("ANY", "ANY")}


def precision_of(kind: ElemKind) -> DevicePrecision:
    return _FORMS[ElemKind.INT32 if kind is ElemKind.INT64 else kind][0]


@dataclass
class Descriptor:
    dims: Dims
    layout: str
    precision: DevicePrecision
    quantization: Scheme = Scheme.NONE
    scale: float | None = None
    offset: int | None = None
    scales: str | None = None  # the tensor that has one for each channel
    offsets: str | None = None
    scalar: bool = False  # its one axis stands for none
    int64: bool = False  # it stands for an int64 tensor, whose values must fit
    constant: bool = False
    input: bool = False
    output: bool = False

    @classmethod
    def of(cls, type: ir.Type) -> "Descriptor":
        is_int64 = type.kind is ElemKind.INT64
        precision, scheme = _FORMS[ElemKind.INT32 if is_int64 else type.kind]
        made = cls(type.dims or (1,), _LAYOUTS[type.rank][0], precision, scheme)
        made.scalar, made.int64 = not type.dims, is_int64
        if type.kind.is_quantized:
            made.scale, made.offset = type.scale, type.offset
        return made

    @property
    def type(self) -> ir.Type:
        """The type that the kernels hold it in. Where each channel has a scale, it is of the bare steps."""
        dims = () if self.scalar else self.dims
        if self.quantization in (*_PER_TENSOR, *_PER_CHANNEL):
            return ir.Type(_KINDS[self.precision, Scheme.GEMMLOWP], dims, self.scale or 1.0, self.offset or 0)
        return ir.Type(ElemKind.INT64 if self.int64 else _KINDS[self.precision, self.quantization], dims)

    def use_alternative_layout(self) -> None:
        """This names the axes anew, and moves nothing."""
        self.layout = _LAYOUTS[len(self.dims)][1]

    def force_symlowp(self) -> bool:
        """Drops an offset of 0, except from uint8, which is always gemmlowp. Gives whether it did."""
        can = (
            self.quantization is Scheme.GEMMLOWP
            and self.precision is not DevicePrecision.UINT8
            and not self.offset
        )
        if can:
            self.quantization, self.offset = Scheme.SYMLOWP, None
        return can

    def quantize_by_channel(self, scales: str, offsets: str | None) -> None:
        self.quantization = Scheme.GEMMLOWP_PCQ if offsets else Scheme.SYMLOWP_PCQ
        self.scale, self.offset, self.scales, self.offsets = None, None, scales, offsets


@dataclass
class DeviceLayer:
    name: str
    type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    operation: str = ""  # which one, where a type of layer has several
    parameters: dict[str, Any] = field(default_factory=dict)
    origins: tuple[str, ...] = ()  # the model's nodes


@dataclass
class DeviceNetwork:
    name: str
    cores: int = 0
    tensors: dict[str, Descriptor] = field(default_factory=dict)
    layers: list[DeviceLayer] = field(default_factory=list)
    constants: dict[str, ir.Payload] = field(default_factory=dict)
    #: For each input and output tensor, the name that the host knows it by.
    bindings: dict[str, str] = field(default_factory=dict)
    #: The library of each IA layer, in order.
    extension_paths: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """All but the constants' values."""
        tensors = {
            name: {
                key: value for key, value in vars(each).items() if value is not None and value is not False
            }
            for name, each in self.tensors.items()
        }
        inputs = [name for name, each in self.tensors.items() if each.input]
        outputs = [name for name, each in self.tensors.items() if each.output]
        head = {"version": FORMAT_VERSION, "name": self.name, "cores": self.cores}
        head |= {"inputs": inputs, "outputs": outputs}
        body = {"tensors": tensors, "layers": self.layers, "extension_paths": self.extension_paths}
        return head | {key: plain(value) for key, value in body.items()}


def plain(value: Any) -> Any:
    """The value as JSON can hold it."""
    if isinstance(value, Enum):
        return value.name
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [plain(each) for each in value]
    value = value.item() if hasattr(value, "item") else value  # NumPy's scalars
    return str(value) if isinstance(value, float) and not isfinite(value) else value
