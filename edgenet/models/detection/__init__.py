"""Detectors: a backbone, a neck that fuses its levels, and YOLO outputs."""
