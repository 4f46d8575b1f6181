"""What is installed on this machine, and whether it computes correctly. Needs neither torch nor onnx."""
