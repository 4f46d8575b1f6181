"""Darknet models: a .cfg file that describes a classifier or detector, and its .weights."""

from edgenet.importers.darknet.loading import darknet_architecture, load_darknet

__all__ = ["darknet_architecture", "load_darknet"]
