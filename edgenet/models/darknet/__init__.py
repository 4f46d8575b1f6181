"""Darknet's layers, and networks wired from them."""
