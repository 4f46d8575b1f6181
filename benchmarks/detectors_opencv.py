"""The peer of detectors.py: a Darknet model in OpenCV 4's DNN module, which OpenCV 5 cannot read.

Runs in a Python of its own. Takes a JSON request on stdin, and answers on stdout.
"""

import json
import sys
import time

import cv2
import numpy as np


def timed(cfg, weights, size, images, confidence, iou):
    """Milliseconds from each frame to its boxes, through OpenCV's own all-C++ path."""
    model = cv2.dnn.DetectionModel(cv2.dnn.readNetFromDarknet(cfg, weights))
    model.setInputParams(1 / 255, size, swapRB=True)
    frames, times = [cv2.imread(image) for image in images], []
    for frame in frames[:10] + frames:
        start = time.perf_counter()
        model.detect(frame, confidence, iou)
        times.append(1000 * (time.perf_counter() - start))
    return times[-len(frames) :]


def detected(cfg, weights, size, images, confidence, iou):
    """Rows of xyxy, confidence and class for each image. Unlike DetectionModel, keeps fractions and second classes."""
    net = cv2.dnn.readNetFromDarknet(cfg, weights)
    results = []
    for frame in map(cv2.imread, images):
        net.setInput(cv2.dnn.blobFromImage(frame, 1 / 255, size, swapRB=True))
        rows = np.concatenate(net.forward(net.getUnconnectedOutLayersNames()))
        row, class_id = np.nonzero(rows[:, 5:] > confidence)
        limits, scores = frame.shape[1::-1] * 2, rows[row, 5 + class_id]
        xywh = rows[row, :4] * limits
        xywh[:, :2] -= xywh[:, 2:] / 2
        kept = np.array(cv2.dnn.NMSBoxesBatched(xywh, scores, class_id.tolist(), confidence, iou), int)
        xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]).clip(0, limits)
        results.append(np.column_stack([xyxy, scores, class_id])[kept].tolist())
    return results


if __name__ == "__main__":
    request = json.load(sys.stdin)
    job = {"timed": timed, "detected": detected, "version": lambda: cv2.__version__}[request.pop("job")]
    print(json.dumps(job(**request)))
