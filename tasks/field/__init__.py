"""A model for a field laptop: ONNX, and a script that needs only onnxruntime, NumPy and Pillow."""
