"""Quantisation-aware fine-tuning of a calibrated graph."""
