"""Writing a function as ONNX, in standard operators or in Glow's own."""

from typing import BinaryIO

from glowcfg.engine import ir
from glowcfg.engine.onnx.export import custom, elementwise, embeddings, quantized, structured
from glowcfg.engine.onnx.export.standard import standard_model
from glowcfg.errors import ModelError

__all__ = ["elementwise", "embeddings", "quantized", "structured", "write_model"]

_MAX_BYTES = 2**31 - 1  # of any protobuf message


def write_model(function: ir.Function, stream: BinaryIO, *, custom_ops: bool) -> None:
    """Write one binary ONNX file, weights included. The stream need not be seekable."""
    size = sum(constant.type.nbytes for constant in function.of_kind(ir.Constant))
    if size <= _MAX_BYTES:
        model = custom.custom_model(function) if custom_ops else standard_model(function)
        size = model.ByteSize()
    if size > _MAX_BYTES:
        raise ModelError(f"'{function.name}' takes {size:,} bytes, and one ONNX file holds at most 2 GiB")
    stream.write(model.SerializeToString())
