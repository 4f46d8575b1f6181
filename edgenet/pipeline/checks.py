"""Check a draft's graphs against FP32, each on its own back end where that can run here."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice

from edgenet.backends import BACKENDS
from edgenet.backends.onnxruntime import OnnxRuntimeBackend, Simulator
from edgenet.backends.session import Backend, Job
from edgenet.base.parallel import WORKERS
from edgenet.base.progress import track
from edgenet.bundle.manifest import Check
from edgenet.errors import EdgenetError
from edgenet.evaluation.comparison import compare
from edgenet.pipeline.budget import budgets_spent
from edgenet.pipeline.draft import LARGEST_TOLERANCE, Draft
from edgenet.pipeline.image_mix import Images
from edgenet.runtime.engine import Engine

BRIEF_IMAGES = 8
NEGLIGIBLE = 0.05
"""Of the budget."""
MARGIN, HOPELESS = 0.15, 2
"""In budgets: what a few images may fail to show, and the added loss that more of them would not explain away."""
SIMULATOR = Simulator()


class Checker:
    def __init__(self, draft: Draft, images: Images, backend: Backend, device: str | None) -> None:
        """`backend` and `device` are the ones that the build is for."""
        self._draft, self._images, self._backend, self._device = draft, images, backend, device

    def check(self, keys: Sequence[str], brief: bool = False) -> dict[str, Check]:
        """Record each graph's check, and leave out those that cannot run. `brief` takes a few images, unlabelled."""
        draft, images = self._draft, self._images
        samples, count = images.check_samples(draft.card.preprocess), images.check_sample_count
        if brief:
            samples, count = (one._replace(path=None) for one in islice(samples, BRIEF_IMAGES)), BRIEF_IMAGES
        labelled = None if brief else images.labelled
        with ExitStack() as stack:
            engines = {}
            for key in keys:
                try:
                    engines[key] = stack.enter_context(self._open(key, self._runner(key)))
                    draft.allow_for(key, engines[key].run)
                except EdgenetError as error:
                    draft.leave_out(key, error)
            if not engines:
                return {}
            reference = stack.enter_context(self._open("fp32", BACKENDS["onnxruntime"]))
            shown = track(samples, f"Checking {', '.join(engines)} against FP32", count)
            checks = compare(list(engines.values()), reference, shown, images.check.description, labelled)
        for (key, engine), check in zip(engines.items(), checks, strict=True):
            backend = None if engine.backend == SIMULATOR.name else engine.backend
            draft.update_graph(key, check=check.model_copy(update={"backend": backend}))
        return dict(zip(engines, checks, strict=True))

    def check_briefly(self, key: str, max_drop: float) -> None:
        """For a graph that seldom loses anything. It gets the whole check if a few images suggest that it does."""
        if any(budgets_spent(check, max_drop) > NEGLIGIBLE for check in self.check([key], brief=True).values()):
            self.check([key])

    def check_forms_of(self, original: str, keys: Sequence[str]) -> list[str]:
        """The keys that keep the budget, of graphs that differ from a checked one only in some rounding.

        All run on a few images beside it. Those that this leaves in doubt get the whole check.
        """
        draft, whole = self._draft, self._draft.manifest.graphs[original].check
        assert whole is not None
        spent = {key: budgets_spent(one, draft.max_drop) for key, one in self.check([original, *keys], True).items()}
        draft.update_graph(original, check=whole)
        usual, room = spent.pop(original), 1 - MARGIN - budgets_spent(whole, draft.max_drop)
        in_doubt = [key for key in spent if 2 * max(0, spent[key] - usual) > room or spent[key] > 1]
        if hopeful := [key for key in in_doubt if spent[key] <= HOPELESS + usual]:
            spent |= dict.fromkeys(hopeful, math.inf)  # For any that does not run.
            spent |= {key: budgets_spent(one, draft.max_drop) for key, one in self.check(hopeful).items()}
        return [key for key in spent if spent[key] <= 1]

    def _runner(self, key: str) -> Backend:
        """A GPU checks only what it was asked for, since each plan takes minutes to build."""
        runner = self._backend if key == self._draft.asked else BACKENDS.get(key.removeprefix("int8-"))
        is_wanted = runner is self._backend or (runner is not None and runner.target != "tensorrt")
        return runner if runner and is_wanted and not runner.why_cannot_run() else SIMULATOR

    def _open(self, key: str, runner: Backend) -> Engine:
        bundle, device = self._draft.bundle, self._device if runner is self._backend else None
        threads = 1 if isinstance(runner, OnnxRuntimeBackend) else None  # Images run side by side.
        graph = bundle.manifest.graphs[key]
        if key.startswith("int8"):  # A graph that is far off is to be measured and repaired, not refused.
            graph = graph.model_copy(update={"tolerance": LARGEST_TOLERANCE})
        return Engine(runner, Job(bundle, graph, key.partition("-")[0], device, threads, WORKERS, whole=True))
