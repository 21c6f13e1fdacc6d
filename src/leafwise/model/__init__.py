"""The model file, and inference on ONNX Runtime."""
