import tempfile
import tracemalloc

import numpy as np
import onnx
import onnx_ir as ir
import openvino
import pytest
from hypothesis import example, given, settings

from edgenet.backends.onnxruntime import inference_session, session_options
from edgenet.bundle.preprocess import Preprocess
from edgenet.errors import EdgenetError
from edgenet.graph.edit import constant, serialise
from edgenet.graph.execute import run_model
from edgenet.graph.linear import is_depthwise
from edgenet.quantize.calibrate import calibrate
from edgenet.quantize.quantized import Quantized
from edgenet.quantize.ranges import METHODS
from edgenet.quantize.targets import ONNXRUNTIME, OPENVINO, TARGETS, TENSORRT
from edgenet.quantize.tensorrt_rules import rule_violations
from edgenet.tasks import TASKS
from edgenet.tasks.output_error import output_error
from tests.graphs import SAME, block_lists, count_ops, fitted, network_of, optimised, patterns, proto

IMAGES = patterns(24)
BATCH = [IMAGES[0][None]]


def error_of(graph, model):
    return output_error(run_model(graph, BATCH)[0], run_model(model, BATCH)[0])


def int8(calibrated, target):
    return fitted(calibrated, target)[0].graph()


def colour_graph(body, **constants):
    return optimised(proto(body, channels=3, size=12, **constants))


@settings(max_examples=30)
@given(block_lists)
@example(["spp"])
@example(["residual", "residual", "split"])
def test_any_network_quantises_and_real_engines_compute_what_the_graph_says(blocks):
    model = optimised(network_of(blocks))
    [expected], calibrated = run_model(model, BATCH), calibrate(model, IMAGES)
    assert error_of(calibrated.model, model) < 1e-3, "equalisation must be exact"
    graphs = {form.target: form.graph() for form in fitted(calibrated, *TARGETS)}
    for graph in graphs.values():
        onnx.checker.check_model(ir.to_proto(graph), full_check=True)
        assert error_of(graph, model) < 0.15
    assert not list(rule_violations(graphs[TENSORRT]))
    core = openvino.Core()
    compiled = core.compile_model(
        core.read_model(serialise(graphs[OPENVINO])), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    assert output_error(compiled(BATCH).to_tuple(), expected) < 0.15
    session = inference_session(serialise(graphs[ONNXRUNTIME]), session_options(1))
    assert output_error(session.run(None, {"image": BATCH[0]}), expected) < 0.15


@pytest.mark.parametrize("activation", ["r = Relu(c)", "r = LeakyRelu<alpha=0.1>(c)", "r = HardSwish(c)"])
def test_channels_of_very_unequal_range_all_survive(activation):
    random, gains = np.random.default_rng(0), np.geomspace(1, 1000, 16, dtype=np.float32)
    first = random.normal(size=(16, 3, 3, 3)).astype(np.float32) * gains[:, None, None, None]
    second = random.normal(size=(8, 16, 3, 3)).astype(np.float32) / gains[:, None, None]
    model = colour_graph(f"c = Conv(x, a) {activation} y = Conv{SAME}(r, b)", a=first, b=second)
    assert error_of(int8(calibrate(model, IMAGES), TENSORRT), model) < 0.05


def test_a_concat_has_one_scale_although_one_branch_is_100_times_larger():
    loud = np.random.default_rng(1).normal(size=(40, 3, 1, 1)).astype(np.float32) * 100
    reader = np.random.default_rng(2).normal(size=(8, 64, 3, 3)).astype(np.float32)
    reader[:, 24:] /= 100
    body = f"a = Conv(x, quiet) b = Conv(x, loud) c = Concat<axis=1>(a, b) y = Conv{SAME}(c, reader)"
    model = colour_graph(body, quiet=(24, 3, 1, 1), loud=loud, reader=reader)
    graph = int8(calibrate(model, IMAGES), TENSORRT)
    [concat] = (node for node in graph.graph if node.op_type == "Concat")
    around = [*concat.predecessors(), *concat.successors()]
    assert len({float(constant(node, 1)) for node in around}) == 1
    assert error_of(graph, model) < 0.05


def test_boxes_and_scores_are_joined_in_float():
    body = "c = Conv(x, w) s = Sigmoid(c) pixels = Mul(s, side) y = Concat<axis=1>(pixels, s)"
    model = colour_graph(body, w=(4, 3, 3, 3), side=np.float32(640))
    calibrated, scores = calibrate(model, IMAGES), run_model(model, BATCH)[0][0][:, 4:]
    for target in TARGETS:
        assert np.abs(run_model(int8(calibrated, target), BATCH)[0][0][:, 4:] - scores).max() < 0.02


def test_fitting_beats_rounding_to_nearest():
    model = optimised(network_of(["relu", "dense", "grouped", "residual"]))
    calibrated = calibrate(model, IMAGES)
    assert error_of(int8(calibrated, OPENVINO), model) < 0.8 * error_of(Quantized(calibrated, OPENVINO).graph(), model)


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_weights_use_their_targets_range_and_no_more(target):
    graph = int8(calibrate(optimised(network_of(["relu", "relu"])), IMAGES), target).graph
    weights = [constant(node, 0) for node in graph if node.op_type == "DequantizeLinear"]
    assert max(np.abs(array).max() for array in weights if array is not None) == (127 if target is TENSORRT else 63)


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"minmax"}))
def test_a_clipping_method_gives_up_a_rare_outlier_for_finer_steps(method):
    gain = 4 * np.eye(3, dtype=np.float32)[..., None, None]
    network = proto("c = Conv(x, w) e = Exp(c) y = Conv(e, w)", channels=3, size=96, w=gain)
    model = optimised(network, Preprocess(size=(96, 96)))
    images = np.random.default_rng(0).integers(0, 128, (32, 96, 96, 3), np.uint8)
    images[:2, 0, 0] = 255

    def error(method):
        graph = int8(calibrate(model, images, method), TENSORRT)
        return output_error(run_model(graph, [images[5:6]])[0], run_model(model, [images[5:6]])[0])

    assert error(method) < 0.8 * error("minmax")


def test_only_classifiers_and_depthwise_networks_are_clipped_by_default():
    cases = [("grouped", "classify"), ("depthwise", "detect"), ("grouped", "detect")]
    graphs = {block: optimised(network_of([block])).graph for block, _ in cases}
    methods = [TASKS[task].range_methods(any(map(is_depthwise, graphs[block]))) for block, task in cases]
    assert methods == [("mse",), ("minmax", "mse"), ("minmax",)]


def test_memory_does_not_grow_with_the_number_of_images():
    model = optimised(network_of(["relu"]))

    def peak(count):
        tracemalloc.start()
        calibrate(model, (IMAGES[number % len(IMAGES)].copy() for number in range(count)))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(2000) < 1.2 * peak(200)


def test_float_layers_keep_their_weights():
    calibrated = calibrate(optimised(network_of(["relu", "relu"])), IMAGES)
    layers = list(Quantized(calibrated, TENSORRT).weights)
    assert count_ops(Quantized(calibrated, TENSORRT, layers).graph())["QuantizeLinear"] == 0
    assert count_ops(Quantized(calibrated, TENSORRT, layers[1:]).graph())["QuantizeLinear"] == 1


def test_a_layer_that_outputs_only_zeros_gets_a_valid_scale():
    body = "c = Conv(x, nothing) r = Relu(c) y = Conv(r, w, b)"
    model = colour_graph(body, nothing=np.zeros((4, 3, 1, 1), np.float32), w=(4, 4, 1, 1), b=(4,))
    graph = int8(calibrate(model, IMAGES), TENSORRT)
    assert not list(rule_violations(graph))
    assert error_of(graph, model) < 1e-3


def test_activations_that_overflow_are_named():
    model = colour_graph("c = Conv(x, w) e = Exp(c) y = Conv(e, w)", w=np.full((3, 3, 1, 1), 1e3, np.float32))
    with pytest.raises(EdgenetError, match="NaN or infinity at e"):
        calibrate(model, IMAGES)


def on_onnxruntime(graph, images):
    session = inference_session(serialise(graph), session_options(1))
    return [np.concatenate([session.run(None, {"image": image[None]})[0] for image in images])]


def test_each_target_is_fitted_to_its_own_rounding():
    calibrated = calibrate(model := optimised(network_of(["relu", "leaky", "depthwise", "relu"])), IMAGES)
    together = fitted(calibrated, *TARGETS)
    for form in together:
        [alone] = fitted(calibrated, form.target)
        assert all(np.array_equal(form.weights[name].values, alone.weights[name].values) for name in form.weights)
    borrowed = Quantized(calibrated, TENSORRT)
    borrowed.weights = together[0].weights
    batches = [image[None] for image in IMAGES]
    expected, own, other = (np.array(run_model(one, batches)) for one in (model, together[2].graph(), borrowed.graph()))
    assert output_error([own], [expected]) < output_error([other], [expected])


@pytest.mark.parametrize(
    "activation",
    ["r = HardSwish(c)", "g = Sigmoid(c) r = Mul(c, g)", "s = Softplus(c) g = Tanh(s) r = Mul(c, g)", "r = Elu(c)"],
)
def test_onnx_runtime_survives_unequal_channels_before_an_activation(activation):
    random, gains = np.random.default_rng(0), np.geomspace(1, 300, 16, dtype=np.float32)
    first = random.normal(size=(16, 3, 3, 3)).astype(np.float32) * gains[:, None, None, None]
    second = random.normal(size=(8, 16, 1, 1)).astype(np.float32) / gains[:, None, None]
    model = colour_graph(f"c = Conv(x, a) {activation} y = Conv(r, b)", a=first, b=second)
    graph = int8(calibrate(model, IMAGES), ONNXRUNTIME)
    assert output_error(on_onnxruntime(graph, IMAGES[:4]), on_onnxruntime(model, IMAGES[:4])) < 0.05


def test_onnx_runtime_leaves_a_float_layer_in_float():
    uneven = np.random.default_rng(0).normal(size=(8, 8, 1, 1)).astype(np.float32)
    body = "a = Conv(x, first) r = Relu(a) [kept] b = Conv(r, uneven) s = Relu(b) c = Conv(s, w) y = Conv(c, w)"
    model = colour_graph(body, first=(8, 3, 3, 3), uneven=uneven, w=(8, 8, 1, 1))
    [form] = fitted(calibrate(model, IMAGES), ONNXRUNTIME, float_layers=["kept"])
    options = session_options(1)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        options.optimized_model_filepath = file.name
        inference_session(serialise(form.graph()), options)
        assert [node.op_type for node in onnx.load(file.name).graph.node].count("QLinearConv") == len(form.weights) == 2


def test_a_network_with_nothing_to_quantise_is_left_as_it_is():
    model = colour_graph("a = GlobalAveragePool(x) y = Conv(a, w)", w=(2, 3, 1, 1))
    assert all(error_of(form.graph(), model) < 1e-4 for form in fitted(calibrate(model, IMAGES), *TARGETS))


def test_a_float_layer_is_not_given_the_rounded_input_of_its_neighbour():
    body = "c = Conv(x, first) t = Tanh(c) [kept] a = Conv(t, w) b = Conv(t, w) y = Concat<axis=1>(a, b)"
    model = colour_graph(body, first=(8, 3, 3, 3), w=(8, 8, 1, 1))
    graph = Quantized(calibrate(model, IMAGES), TENSORRT, ["kept"]).graph().graph
    assert [node.inputs[0].producer().op_type for node in graph if node.name == "kept"] == ["Tanh"]
