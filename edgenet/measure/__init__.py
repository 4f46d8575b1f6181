"""Accuracy, latency and device measurements."""
