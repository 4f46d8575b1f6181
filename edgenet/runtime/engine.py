"""A loaded bundle: frames in, results out."""

import copy
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from edgenet.backends import BACKENDS, choose_backend
from edgenet.backends.cuda.frames import gpu_frames, is_on_gpu
from edgenet.backends.session import CLOSED, Backend, Job, Layer, WholeFrame
from edgenet.base.forks import delaying_forks
from edgenet.bundle.folder import Bundle
from edgenet.bundle.preprocess import Image, NetworkInput, Size
from edgenet.data.frames import is_frame
from edgenet.errors import CompileError, EdgenetError, UsageError
from edgenet.runtime.crops import prepare_crops
from edgenet.runtime.fastest import open_fastest
from edgenet.runtime.gpu_frames import frame_sizes, on_host, where_it_lies
from edgenet.runtime.process_session import ProcessSession
from edgenet.streaming.model import Model
from edgenet.streaming.scheduler import Scheduler
from edgenet.streaming.sources.parsing import DEFAULT_STALL_TIMEOUT, parse_sources
from edgenet.streaming.sources.recorded import Stills
from edgenet.streaming.stream import Stream
from edgenet.tasks import find_task
from edgenet.tasks.detect.classes import Classes, class_numbers
from edgenet.tasks.task import DEFAULT_THRESHOLDS, Inference, Result, Thresholds

log = logging.getLogger(__name__)

DEFAULT_WAIT = 10.0


class Engine:
    """Every result is made in three steps: `prepare`, `infer` and `postprocess`."""

    def __init__(self, backend: Backend, job: Job, asked_precision: str | None = None) -> None:
        self.bundle, self.precision, self.backend = job.bundle, job.precision, backend.name
        self.card, self.graph = job.bundle.manifest.model, job.graph
        self.task = find_task(self.card.task)
        self._backend, self._job = backend, replace(job, candidate_outputs=self.task.candidate_outputs)
        self._folder, self._asked_precision = job.bundle.folder.absolute(), asked_precision
        self._streams: WeakKeyDictionary[Stream, dict[str, Any]] = WeakKeyDictionary()
        self._switching = threading.Lock()
        self._session = ProcessSession(backend, self._job)
        self.hardware = self._session.hardware
        try:
            self._check_known_answer()
        except BaseException:
            self.close()
            raise

    def __call__(
        self,
        frames: Any,
        *,
        confidence: float | None = None,
        iou: float | None = None,
        classes: Classes | None = None,
        boxes: Any = None,
    ) -> Any:
        """The result for a frame of any size, or a list of results for a list of frames. Safe from any thread.

        A frame is a uint8 array in OpenCV's order (BGR, BGRA or grey), on the host or on a GPU, or a PIL image. A
        detector takes `confidence` (0.25), `iou` (0.45) and the `classes` to report, by name or number. A classifier
        takes `boxes` in one frame, as Detections or an N x 4 array, and then gives a list with a result for each.
        """
        return copy.copy(self)._predict(frames, boxes, confidence=confidence, iou=iou, classes=classes)

    def _predict(self, frames: Any, boxes: Any, **options: Any) -> Any:
        """Called on a copy, which a reload in another thread leaves whole."""
        self.bundle.require_weights()
        thresholds = self._thresholds(**options)
        frames = gpu_frames(frames) if is_on_gpu(frames) else frames
        is_one = is_frame(frames) or not isinstance(frames, Sequence | np.ndarray) or isinstance(frames, str | bytes)
        inputs: Iterable[NetworkInput | WholeFrame]
        if boxes is None:
            inputs = map(self.prepare, [frames] if is_one else frames)
        elif not self.task.takes_boxes:
            raise UsageError(f"`boxes` is for classifiers, and {self.bundle.folder} finds its own.")
        elif not is_one:
            raise UsageError("`boxes` belong to one frame. Call the engine once for each frame.")
        else:
            inputs = prepare_crops(on_host(where_it_lies(frames)), boxes, self.card.preprocess)
        results = [self.postprocess(inference, thresholds) for inference in self.infer(inputs, thresholds)]
        return results[0] if is_one and boxes is None else results

    async def acall(
        self,
        frames: Any,
        *,
        confidence: float | None = None,
        iou: float | None = None,
        classes: Classes | None = None,
        boxes: Any = None,
    ) -> Any:
        """Like calling the engine, without blocking the event loop."""
        import asyncio  # Slow to import, and loaded already by whoever gets here.

        return await asyncio.to_thread(self, frames, confidence=confidence, iou=iou, classes=classes, boxes=boxes)

    def stream(
        self,
        sources: Any,
        *,
        confidence: float | None = None,
        iou: float | None = None,
        classes: Classes | None = None,
        adaptive: bool = False,
        live: bool = False,
        stall_timeout: float = DEFAULT_STALL_TIMEOUT,
        wait: float = DEFAULT_WAIT,
    ) -> Stream:
        """Events for the frames of a source, of a list of sources, or of a mapping from names to sources.

        A source is an image, a folder, a video, a USB camera's number or device, an rtsp://, http:// or csi:// address,
        a GStreamer pipeline, or an iterable of frames. Files lose no frame. Cameras give their newest, as iterables do
        if they are `live`, and reconnect after `stall_timeout` seconds of silence. If every source is still failing
        `wait` seconds after the start and none has given a frame, the stream raises EdgenetError.

        An `adaptive` stream infers where the picture calls for it, and gives other frames an earlier result, moved with
        the picture. None is older than 2 s or 30 frames. `event.inferred` tells which are which.
        """
        classes = list(classes) if isinstance(classes, Iterator) else classes  # A reload reads them again.
        options = {"confidence": confidence, "iou": iou, "classes": classes}
        parsed = parse_sources(sources, live=live, stall_timeout=stall_timeout)
        if adaptive and parsed and all(isinstance(source, Stills) for source in parsed):
            raise UsageError("--adaptive is for videos and cameras: each image is inferred by itself. Leave it out.")
        with self._switching:
            stream = Stream(Scheduler(parsed, self._model(options), self._job.streams, adaptive), wait)
            self._streams[stream] = options
        return stream

    def reload(self, bundle: str | os.PathLike[str] | None = None) -> None:
        """Load the bundle's folder again, or another bundle, and go on with that. Streams keep their sources.

        The old engine answers calls and streams until the new one has passed its check. If it fails, or does not
        suit the options of an open stream, this raises EdgenetError and nothing changes. Safe from any thread.
        """
        opened, job = Bundle.open(self._folder if bundle is None else bundle), self._job
        opened.require_weights()
        fresh = _open(
            opened, self._backend, self._asked_precision, job.device, job.threads, job.streams, job.gpu_resize
        )
        with self._switching, ExitStack() as on_failure:
            on_failure.enter_context(fresh)
            if self._session.closed:
                raise EdgenetError(CLOSED)
            models = {stream: fresh._model(options) for stream, options in self._streams.items() if not stream.closed}
            on_failure.pop_all()
            for stream, model in models.items():
                stream.switch(model)
            # The old session closes when the last frame that uses it is done.
            fresh._streams, fresh._switching = self._streams, self._switching
            vars(self).update(vars(fresh))

    def prepare(self, frame: Any) -> NetworkInput | WholeFrame:
        """Resize a frame, unless the GPU is going to."""
        frame = where_it_lies(frame)
        if self._session.is_on_gpu:
            with self._session.in_use() as session:
                if whole := session.take_whole(frame):
                    return whole
        return self.card.preprocess.prepare(on_host(frame))

    def infer(
        self, inputs: Iterable[NetworkInput | WholeFrame], thresholds: Thresholds | None = None
    ) -> Iterator[Inference]:
        """Run any number of inputs, a batch at a time. With `thresholds`, the outputs serve those alone."""
        remaining: Iterator[Any] = iter(inputs)
        while batch := list(islice(remaining, self.bundle.manifest.batch)):
            if self._session.is_on_gpu:
                with self._session.in_use() as session:
                    each = session.infer(batch, thresholds and thresholds.confidence)
            elif thresholds and self._session.is_sparse:
                with self._session.in_use() as session:
                    each = [session.candidates(one.pixels, thresholds.confidence) for one in batch]
            else:
                images = batch[0].pixels[None] if len(batch) == 1 else np.stack([one.pixels for one in batch])
                outputs = self.run(images)
                each = [[output[row] for output in outputs] for row in range(len(batch))]
            for one, its in zip(batch, each, strict=True):
                yield Inference(its, one.frame_size)

    def postprocess(self, inference: Inference, thresholds: Thresholds = DEFAULT_THRESHOLDS) -> Result:
        """Decode one frame's outputs."""
        return self.task.postprocess(inference, self.card, thresholds)

    def run(self, images: Image) -> list[NDArray[Any]]:
        """The graph's outputs for at most one batch of images that already have the input size."""
        shape = self._job.input_shape
        if images.dtype != np.uint8 or images.shape[1:] != shape[1:] or not 0 < len(images) <= shape[0]:
            raise EdgenetError(f"Expected uint8 images of shape {shape} or fewer, got {images.dtype} {images.shape}.")
        if len(images) == shape[0] or self.bundle.manifest.dynamic_batch:
            return self._session.run(np.ascontiguousarray(images))
        padded = np.zeros(shape, np.uint8)
        padded[: len(images)] = images
        return [output[: len(images)] for output in self._session.run(padded)]

    @property
    def downloaded_bytes(self) -> int:
        """The bytes of outputs that have left the GPU since the engine loaded."""
        with self._session.in_use() as session:
            return session.downloaded_bytes if self._session.is_on_gpu else 0

    def layers(self) -> list[Layer]:
        """The engine's kernels, each with the precision that it really computes in."""
        with delaying_forks():
            return self._backend.layers(self._job)

    def close(self) -> None:
        for stream in list(self._streams):
            stream.close()
        self._session.close()

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _model(self, options: dict[str, Any]) -> Model:
        self.bundle.require_weights()
        fixed, thresholds = copy.copy(self), self._thresholds(**options)
        infer = partial(fixed.infer, thresholds=thresholds)
        postprocess = partial(fixed.postprocess, thresholds=thresholds)
        carrier = self.task.carrier(self.card, thresholds.confidence)
        return Model(fixed.prepare, infer, postprocess, carrier, self.bundle.manifest.batch, self.bundle.sha256)

    def _thresholds(self, **options: Any) -> Thresholds:
        given = {name: value for name, value in options.items() if value is not None}
        if idle := sorted(given.keys() - self.task.thresholds):
            raise UsageError(f"--{idle[0]} is for detectors, and {self.bundle.folder} is not one.")
        if "classes" in given:
            given["classes"] = class_numbers(given["classes"], self.card.labels)
        return Thresholds(**given)

    def _check_known_answer(self) -> None:
        image, expected = self.bundle.known_answer()
        shapes, labels = [output.shape for output in expected], len(self.card.labels)
        if self.task.count_classes(shapes) not in (0, labels):
            raise EdgenetError(
                f"{self.bundle.folder} does not fit its manifest: outputs of {shapes} do not suit {labels} labels. "
                "Build the bundle again."
            )
        try:
            error = self.task.output_error(self.run(image), expected, self.card)
        except EdgenetError:
            raise
        except Exception as cause:  # Vendors' libraries raise types of their own.
            raise EdgenetError(
                f"{self.backend} cannot run {self.graph.name} as the manifest describes it: "
                f"{' '.join(str(cause).split())[-200:]}. Copy the bundle again, or try another back end."
            ) from cause
        if error > self.graph.tolerance and not self.bundle.manifest.timing_only:
            raise EdgenetError(
                f"The {self.precision} engine on {self.backend} gets the bundle's known answer wrong "
                f"(error {error:.3g}, allowed {self.graph.tolerance:.3g}), so it cannot be trusted. "
                "Try another back end or precision."
            )


def load(
    bundle: str | os.PathLike[str] | Bundle,
    backend: str | None = None,
    precision: str | None = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    streams: int = 1,
    gpu_resize: Size | Sequence[Size] | None = None,
) -> Engine:
    """Open a bundle on the fastest back end that can run here, building its engine if none is cached.

    By default it runs the graph that is fastest on this device, of those that kept the build's accuracy budget.
    TensorRT resizes frames on the GPU if `gpu_resize` is, or lists, their height and width.
    """
    opened = bundle if isinstance(bundle, Bundle) else Bundle.open(bundle)
    chosen = backend_for(opened, backend, device)
    if threads is not None and (backend or device) and not chosen.on_cpu:
        raise UsageError(f"--threads has no effect on {chosen.name}, which does not run on the CPU. Leave it out.")
    if (sizes := frame_sizes(gpu_resize)) and (backend or device) and chosen.on_cpu:
        raise UsageError(f"--gpu-resize has no effect on {chosen.name}, which runs on the CPU. Leave it out.")
    try:
        return _open(opened, chosen, precision, device, threads, streams, sizes)
    except CompileError:
        if backend or opened.manifest.packed_for or (reference := BACKENDS["onnxruntime"]).why_cannot_run():
            raise
    log.warning("%s is passed over: it cannot compile this network.", chosen.name)
    return _open(opened, reference, precision, device, threads, streams, sizes)


def backend_for(bundle: Bundle, name: str | None, device: str | None) -> Backend:
    chosen = choose_backend(name, device, bundle.manifest.packed_for)
    if reason := chosen.why_cannot_run():
        raise EdgenetError(f"The {chosen.name} back end cannot run here: {reason}")
    return chosen


def _open(
    opened: Bundle,
    chosen: Backend,
    asked: str | None,
    device: str | None,
    threads: int | None,
    streams: int,
    gpu_resize: tuple[Size, ...],
) -> Engine:
    def open_engine(precision: str) -> Engine:
        graph = opened.graph(precision, chosen.target)
        chosen.require(precision, device)
        return Engine(chosen, Job(opened, graph, precision, device, threads, streams, gpu_resize), asked)

    if asked is not None:
        return open_engine(asked.lower())
    opened.warn_if_wider(chosen.target)
    return open_fastest(opened, chosen, device, open_engine)
