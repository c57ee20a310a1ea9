"""A run's policy as an ONNX file."""
