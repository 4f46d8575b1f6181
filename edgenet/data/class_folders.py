"""Classification sets: a folder of images for each class, with or without train and val folders above them."""

import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import Literal

from edgenet.card import ModelCard
from edgenet.data.images import is_hidden, list_images
from edgenet.errors import EdgenetError

Split = Literal["train", "val"]
SPLIT_NAMES: dict[Split, tuple[str, ...]] = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "test"),
}


def find_split(root: Path, split: Split) -> Path | None:
    """The split's folder. It must hold folders itself, since `train` and `test` can also be classes."""
    if not root.is_dir():
        raise EdgenetError(f"There is no folder {root}. Give a folder with a subfolder of images for each class.")
    by_name = {folder.name.lower(): folder for folder in _subfolders(root)}
    return next((by_name[name] for name in SPLIT_NAMES[split] if name in by_name and _subfolders(by_name[name])), None)


def list_classes(folder: Path) -> dict[str, list[Path]]:
    """Each class's images, by class name in sorted order. Empty folders are not classes."""
    # macOS decomposes accented letters in file names; label files do not.
    classes = {unicodedata.normalize("NFC", sub.name): list_images(sub) for sub in _subfolders(folder)}
    classes = {name: paths for name, paths in sorted(classes.items()) if paths}
    if not classes:
        raise EdgenetError(f"{folder} has no class folders with images. Arrange them as {folder}/CLASS/photo.jpg.")
    return classes


def labelled_images(folder: Path, card: ModelCard) -> list[tuple[Path, int]]:
    """Images with the model's class numbers. Folders are matched by name, never by position."""
    numbers = defaultdict(set)
    for names in (card.labels, card.label_ids):
        for number, name in enumerate(names):
            numbers[unicodedata.normalize("NFC", name)].add(number)
    classes = list_classes(folder)
    if unmatched := [name for name in classes if len(numbers[name]) != 1]:
        raise EdgenetError(
            f"{len(unmatched)} folders of {folder} match no single class of the model: {', '.join(unmatched[:5])}. "
            f"Its classes begin {', '.join(card.labels[:5])}. Rename the folders, or build with --labels."
        )
    return [(path, min(numbers[name])) for name, paths in classes.items() for path in paths]


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if entry.is_dir() and not is_hidden(entry.name)]
