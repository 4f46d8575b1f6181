"""A small set of class folders that any network can learn."""

import cv2
import numpy as np

ARCH = "densenet-bc-10-4"
COLOURS = {"blue": (200, 60, 60), "grün": (60, 200, 60), "red": (60, 60, 200)}


def write_shades(folder, count=10, classes=COLOURS, side=16):
    random = np.random.default_rng(0)
    for name, colour in classes.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            image = random.normal(colour, 30, (side, side + number % 3, 3)).clip(0, 255).astype(np.uint8)
            cv2.imencode(".png", image)[1].tofile(folder / name / f"{number}.png")
    return folder
