"""How ONNX stores tensors, and where their bytes are kept once a model is loaded."""
