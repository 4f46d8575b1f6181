"""TensorRT 8.6, 10 and 11, and TensorRT-RTX."""
