"""ONNX Runtime's own operators, which its optimizer and its quantizers write."""

from glowcfg.engine.onnx.operators.microsoft import attention, decoders, layers, products, quantized

__all__ = ["attention", "decoders", "layers", "products", "quantized"]
