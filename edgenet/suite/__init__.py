"""The papers' networks as a benchmark. Timing a prepared folder needs neither torch nor onnx."""
