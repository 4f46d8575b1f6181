"""Exact rewrites and analyses of ONNX graphs."""
