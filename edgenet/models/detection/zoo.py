"""Detectors by name."""

from edgenet.models.architecture import Architecture


def names() -> list[str]:
    return []


def find(name: str) -> Architecture | None:
    return None
