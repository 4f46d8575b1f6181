"""From what a user names (a zoo row, a checkpoint, timm, Darknet, ONNX) to a network and its card."""
