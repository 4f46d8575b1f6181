"""A session for whichever process uses the engine."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from edgenet.backends.session import CLOSED, Backend, GpuSession, Job, Session, SparseSession
from edgenet.base.forks import Finalizer, delaying_forks, in_forked_children
from edgenet.bundle.preprocess import Image
from edgenet.errors import EdgenetError

_reopening = [threading.Lock()]
in_forked_children(lambda: _reopening.append(threading.Lock()))


class ProcessSession:
    """A forked child leaves its parent's session alone, and opens its own at the first run."""

    def __init__(self, backend: Backend, job: Job) -> None:
        self._backend, self._job, self.closed = backend, job, False
        self._open()
        self.hardware, self.is_on_gpu = self._session.hardware, isinstance(self._session, GpuSession)
        self.is_sparse = isinstance(self._session, SparseSession)

    def run(self, images: Image) -> list[NDArray[Any]]:
        with self.in_use() as session:
            return session.run(images)

    @contextmanager
    def in_use(self) -> Iterator[Any]:
        """The session, which is a GpuSession if `is_on_gpu` and a SparseSession if `is_sparse`."""
        if self.closed:
            raise EdgenetError(CLOSED)
        with delaying_forks():
            if self._release.inherited:
                with _reopening[-1]:
                    if self._release.inherited:
                        self._open()
            yield self._session

    def close(self) -> None:
        self.closed = True
        self._release()

    def _open(self) -> None:
        with delaying_forks():
            self._session = self._backend.open(self._job)
            self._release = Finalizer(self, _close, self._session)
        self._release.atexit = False  # An application's own exit handler may still use the engine.


def _close(session: Session) -> None:
    with delaying_forks():
        session.close()
