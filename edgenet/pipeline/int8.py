"""The INT8 stage: calibrate once; then, for each target, fit, write, check and repair."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import onnx_ir as ir

from edgenet.base.parallel import in_parallel
from edgenet.base.progress import track
from edgenet.base.wording import counted
from edgenet.bundle.manifest import Calibration, graph_key
from edgenet.bundle.preprocess import Image
from edgenet.data.sampling import distinct_inputs, synthetic_pool
from edgenet.errors import EdgenetError
from edgenet.graph.linear import is_depthwise
from edgenet.pipeline.budget import budgets_spent
from edgenet.pipeline.checks import Checker
from edgenet.pipeline.draft import Draft
from edgenet.pipeline.image_mix import Images
from edgenet.pipeline.options import BuildOptions
from edgenet.pipeline.repair import Repair
from edgenet.pipeline.tensorrt_forms import TENSORRT_KEY, add_tensorrt_forms
from edgenet.pipeline.trials import Trials
from edgenet.quantize.calibrate import Calibrated, calibrate
from edgenet.quantize.quantized import Quantized, fit_weights
from edgenet.quantize.targets import SYMMETRIC, TARGETS, Target
from edgenet.tasks import find_task

log = logging.getLogger(__name__)

MOST_TRIALS = 4
FINE_TUNING_IMAGES = 1024


def add_int8(draft: Draft, model: ir.Model, images: Images, checker: Checker, options: BuildOptions) -> None:
    """Give the draft a graph for each target. One is over budget only if no repair was enough."""
    if draft.manifest.timing_only:
        calibrated = calibrate(model, images.calibration.inputs(draft.card.preprocess))
        written = _write(draft, [Quantized(calibrated, target) for target in TARGETS])
        if TENSORRT_KEY in written:
            add_tensorrt_forms(draft, written[TENSORRT_KEY].graph(), calibrated.fitting_images, None)
        draft.update(calibration=Calibration(source=images.calibration.description, images=2, method="minmax"))
        return
    # Most builds need no trial.
    trials = cache(lambda: Trials(model, draft.card, images.for_trials(draft.card.preprocess)))
    calibrated = _calibrate(draft, model, images, trials, options)
    forms, repairs = [Quantized(calibrated, target) for target in TARGETS], dict[Target, Repair]()
    for trial in range(1, MOST_TRIALS + 1):
        fit_weights(forms)
        if options.qat:
            _fine_tune(forms, images, trials().images, draft, options.qat)
        written = _write(draft, forms)
        checks, forms = checker.check(list(written)), []
        for key, check in checks.items():
            form, spent = written[key], budgets_spent(check, options.max_drop)
            if spent <= 1 and key == TENSORRT_KEY:
                add_tensorrt_forms(draft, form.graph(), calibrated.fitting_images, checker)
            if spent <= 1 or trial == MOST_TRIALS:
                continue
            log.info(
                "The %s graph loses %.0f%% of the budget, so its most harmful layers stay in float", key, 100 * spent
            )
            if form.target not in repairs:
                repairs[form.target] = Repair(form, trials())
            if float_layers := repairs[form.target].more_float_layers(spent):
                log.info("Trying it with %s in float", counted(len(float_layers), "layer"))
                forms.append(Quantized(calibrated, form.target, float_layers))
        if not forms:
            break


def _calibrate(
    draft: Draft, model: ir.Model, images: Images, trials: Callable[[], Trials], options: BuildOptions
) -> Calibrated:
    pool, preprocess, used = images.calibration, draft.card.preprocess, 0
    has_depthwise = any(map(is_depthwise, model.graph))
    methods = [options.method] if options.method else find_task(draft.card.task).range_methods(has_depthwise)
    if images.is_narrow:  # One scene cannot show what clipping would cost in the others.
        methods = methods[:1]
    if options.qat:
        from edgenet.train.quantised.fine_tuning import require_differentiable  # Loads torch.

        require_differentiable(model, next(synthetic_pool(1).inputs(preprocess)))

    def own() -> Iterator[Image]:
        nonlocal used
        for image in track(distinct_inputs(pool, preprocess), f"Calibrating on {pool.description}", len(pool)):
            used += 1
            yield image

    calibrated = calibrate(model, images.widened(own(), preprocess), methods[-1])
    if len(methods) > 1:
        candidates = [replace(calibrated, method=method) for method in methods]
        graphs = (Quantized(one, SYMMETRIC).with_quantized_activations()[0] for one in candidates)
        drops = list(in_parallel(trials().drop, graphs))
        calibrated = candidates[drops.index(min(drops))]
    draft.update(calibration=Calibration(source=pool.description, images=used, method=calibrated.method))
    return calibrated


def _fine_tune(forms: Sequence[Quantized], images: Images, held_out: Sequence[Image], draft: Draft, steps: int) -> None:
    from edgenet.train.quantised.fine_tuning import fine_tune

    own = images.calibration[:FINE_TUNING_IMAGES].inputs(preprocess := draft.card.preprocess)
    examples, record = list(images.widened(own, preprocess)), draft.manifest.calibration
    gains = [fine_tune(form, examples, held_out, steps) for form in forms]
    if record and any(gains):
        draft.update(calibration=record.model_copy(update={"method": record.method.removesuffix("+qat") + "+qat"}))


def _write(draft: Draft, forms: Sequence[Quantized]) -> dict[str, Quantized]:
    """By key, the forms that their targets' rules allow."""
    written = {}
    for form in forms:
        key, model = graph_key("int8", form.target.name), form.graph()
        try:
            form.target.check_rules(model)
        except EdgenetError as error:
            draft.leave_out(key, error)
        else:
            draft.add_int8(key, model, form.float_layers)
            written[key] = form
    return written
