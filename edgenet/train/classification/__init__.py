"""Training a classifier on class folders."""
