"""Models that come from PyTorch, by way of its ONNX exporter. torch only describes them, and runs none."""
