"""The threads behind a stream: one reads and resizes for each source, and others run the engine."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgenet.preprocess import Image, Preprocess
from edgenet.runtime.sources.recorded import Video
from edgenet.runtime.sources.source import Capture, Source

MAX_OPEN_VIDEOS = 8
MAX_READ_AHEAD = 64
CLOSE_SECONDS = 1.2


@dataclass(eq=False)
class Work:
    capture: Capture
    index: int
    network_input: Image
    outputs: list[NDArray[Any]] | None = None


@dataclass(eq=False)
class Lane:
    """One source's frames on their way through the engine, in order."""

    source: Source
    waiting: deque[Work] = field(default_factory=deque)
    started: deque[Work] = field(default_factory=deque)
    dropped: int = 0
    error: BaseException | None = None

    @property
    def backlog(self) -> int:
        return len(self.waiting) + len(self.started)

    def is_done(self, place: int) -> bool:
        return len(self.started) > place and self.started[place].outputs is not None

    @property
    def is_over(self) -> bool:
        return self.source.state == "finished"


class Scheduler:
    """Sources take turns, both at the engine and at the consumer. A live source never makes a queue at either."""

    def __init__(
        self,
        sources: Sequence[Source],
        preprocess: Preprocess,
        run: Callable[[Image], list[NDArray[Any]]],
        batch: int,
        workers: int,
    ) -> None:
        self.lanes = [Lane(source) for source in sources]
        self.stopping = threading.Event()
        self._preprocess, self._run, self._batch = preprocess, run, batch
        self._read_ahead = min(batch * (workers + 1), MAX_READ_AHEAD)
        self._engine_turns, self._consumer_turns = deque(self.lanes), deque(self.lanes)
        self._changed = threading.Condition()
        self._error: BaseException | None = None
        videos = [lane for lane in self.lanes if isinstance(lane.source, Video)]
        reading = [iter([lane]) for lane in self.lanes if not isinstance(lane.source, Video)]
        reading += [iter(videos)] * min(len(videos), MAX_OPEN_VIDEOS)
        # Daemons, since an application's own iterable may block for ever.
        self._threads = [
            *(threading.Thread(target=self._read, args=[lanes], name="edgenet-read", daemon=True) for lanes in reading),
            *(threading.Thread(target=self._infer, name="edgenet-infer", daemon=True) for _ in range(workers)),
        ]
        for thread in self._threads:
            thread.start()

    def wait(self, timeout: float) -> None:
        """Block until `take` has something to give or raise."""
        with self._changed:
            self._changed.wait_for(self._has_news, timeout)

    def take(self) -> tuple[Lane, Work] | None:
        """The next finished frame, if any. Raises what went wrong in a thread."""
        with self._changed:
            if lane := _next_turn(self._consumer_turns, lambda lane: lane.is_done(0)):
                self._changed.notify_all()
                return lane, lane.started.popleft()
            if error := self._failure():
                raise error
            return None

    def is_over(self) -> bool:
        """Whether every source has ended well and every frame has been taken."""
        with self._changed:
            return all(lane.is_over and not lane.error for lane in self.lanes)

    def close(self) -> None:
        self.stopping.set()
        with self._changed:
            self._changed.notify_all()
        deadline = time.monotonic() + CLOSE_SECONDS
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))

    def _failure(self) -> BaseException | None:
        return self._error or next((lane.error for lane in self.lanes if lane.error and lane.is_over), None)

    def _has_news(self) -> bool:
        ended = self.stopping.is_set() or self._failure() is not None or self.is_over()
        return ended or any(lane.is_done(0) for lane in self.lanes)

    def _read(self, lanes: Iterator[Lane]) -> None:
        for lane in lanes:
            if self.stopping.is_set():
                return
            try:
                with closing(lane.source.captures(self.stopping)) as captures:
                    for index, capture in enumerate(captures):
                        lane.source.state = "running"
                        self._offer(lane, Work(capture, index, self._preprocess(capture.frame)))
                        if self.stopping.is_set():
                            break
            except BaseException as error:  # Raised in the consumer's thread, after the frames before it.
                lane.error = error
            with self._changed:
                while lane.backlog and not self.stopping.is_set():
                    self._changed.wait()
                lane.source.state = "finished"
                self._changed.notify_all()

    def _offer(self, lane: Lane, work: Work) -> None:
        with self._changed:
            if lane.source.live:
                lane.dropped += len(lane.waiting)
                lane.waiting.clear()
            lane.waiting.append(work)
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: lane.source.live or lane.backlog < self._read_ahead or self.stopping.is_set()
            )

    def _infer(self) -> None:
        try:
            while batch := self._next_batch():
                outputs = self._run(np.stack([work.network_input for _, work in batch]))
                with self._changed:
                    for row, (lane, work) in enumerate(batch):
                        work.outputs = [output[row] for output in outputs]
                        while lane.source.live and lane.is_done(0) and lane.is_done(1):
                            lane.started.popleft()
                            lane.dropped += 1
                    self._changed.notify_all()
        except BaseException as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _next_batch(self) -> list[tuple[Lane, Work]]:
        """The frames that are ready, up to a batch; it never waits to fill one. Empty once stopped."""
        batch: list[tuple[Lane, Work]] = []
        with self._changed:
            self._changed.wait_for(lambda: self.stopping.is_set() or any(lane.waiting for lane in self.lanes))
            while len(batch) < self._batch and (lane := _next_turn(self._engine_turns, lambda lane: lane.waiting)):
                lane.started.append(lane.waiting.popleft())
                batch.append((lane, lane.started[-1]))
        return [] if self.stopping.is_set() else batch


def _next_turn(turns: deque[Lane], is_ready: Callable[[Lane], object]) -> Lane | None:
    """The ready lane that was served longest ago, which then goes to the back."""
    lane = next(filter(is_ready, turns), None)
    if lane is not None:
        turns.remove(lane)
        turns.append(lane)
    return lane
