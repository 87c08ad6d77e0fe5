"""Applying precision settings to a model's own ONNX graph, which so keeps its open sizes and its names."""
