"""Fourier transforms and mel filters."""

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.onnx.known_values import require_affordable
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.registry import OperatorCall, converts, require
from glowcfg.engine.onnx.storage.tensors import element_kind

_LONGEST_TABULATED_FRAME = 2048


@converts("DFT")
def fourier_transform(
    call: OperatorCall,
    x: Node,
    length: Node | None = None,
    axis: Node | int = -2,
    *,
    inverse: int,
    onesided: int,
) -> Node:
    along = build.axis_of(call.integer(axis), x.type.rank)
    require(along < x.type.rank - 1, "the last axis holds the real and imaginary parts")
    whole = 2 * (x.dims[along] - 1) if inverse and onesided else x.dims[along]
    size = whole if length is None else call.integer(length)
    y = ir.FourierTransform(build.move_axis(x, along, -2), size, bool(inverse), bool(onesided))
    return build.move_axis(y, -2, along)


@converts("STFT")
def short_time_transform(
    call: OperatorCall,
    x: Node,
    hop: Node,
    window: Node | None = None,
    length: Node | None = None,
    *,
    onesided: int,
) -> Node:
    x = build.unsqueeze(x, 2) if x.type.rank == 2 else x  # as PyTorch exports a real signal
    implied = window.dims[0] if window else x.dims[1]
    size = call.integer(length) if length else implied
    step = call.integer(hop)
    require(step > 0 and 0 < size <= x.dims[1], "the step must be positive, and a frame fit in the signal")
    starts = build.mul(build.positions((x.dims[1] - size) // step + 1), step)
    frames: Node = ir.Gather(x, build.add(build.unsqueeze(starts, 1), build.positions(size)), 1)
    if window is not None:
        frames = build.mul(frames, build.reshape(window, size, 1))
    spectra = ir.FourierTransform(frames, size, inverse=False, onesided=bool(onesided))
    return _as_product(spectra) if size <= _LONGEST_TABULATED_FRAME else spectra


def _as_product(transform: ir.FourierTransform) -> Node:
    """Many short frames are a product with a table of sines and cosines, which runs in C."""
    (length, parts), bins = transform.input.dims[-2:], transform.dims[-2]
    factors = np.exp(-2j * np.pi * (np.outer(np.arange(length), np.arange(bins)) % length) / length)
    factors = factors.round(15)  # so that sin(pi) is 0, and a real bin's phase does not flip with the noise
    by_part = np.stack([factors, 1j * factors][:parts], 1)
    table = np.stack([by_part.real, by_part.imag], -1).reshape(length * parts, bins * 2)
    rows = build.flatten(build.widened(transform.input), -2)
    product = build.cast(ir.MatMul(rows, build.constant(table, rows)), transform.type.kind)
    return build.reshape(product, *transform.dims)


@converts("MelWeightMatrix")
def mel_weights(call: OperatorCall, *parameters: Node, output_datatype: int) -> Node:
    bands, length, rate, lowest, highest = map(call.scalar, parameters)
    low, high = (2595 * np.log10(1 + hertz / 700) for hertz in (lowest, highest))
    mels = low + build.arange(bands + 2) * (high - low) / (bands + 2)
    edges = (length + 1) * 700 * (10 ** (mels / 2595) - 1) // rate
    require_affordable(ir.Type(ir.ElemKind.FLOAT64, (length // 2 + 1, bands)))
    bins, left, peak, right = build.arange(length // 2 + 1)[:, None], edges[:-2], edges[1:-1], edges[2:]
    distance = np.where(
        bins < peak, (peak - bins) / np.maximum(peak - left, 1), (bins - peak) / np.maximum(right - peak, 1)
    )
    return ir.Constant.of(np.maximum(1 - distance, 0).astype(element_kind(output_datatype).dtype))
