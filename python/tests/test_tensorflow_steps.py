"""TensorFlow code with state. Every expected value is TensorFlow's own."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import drift, reference_outputs
from tensorflow.python.grappler import tf_optimizer

import opdiff

v1 = tf.compat.v1
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype("f")


def normalised(policy="float32"):
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [
            keras.Input((4,)),
            keras.layers.Dense(8, dtype=policy, name="first"),
            keras.layers.BatchNormalization(dtype=policy, name="norm"),
            keras.layers.Dense(3, dtype=policy, name="last"),
        ],
        name="net",
    )


def compiled(model, optimizer):
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, metrics=["accuracy"])
    return tf.function(model.train_step)


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_a_keras_step_writes_what_tensorflow_writes_and_recording_it_changes_nothing(
    policy, tmp_path
):
    model, batch = normalised(policy), (floats(16, 4), np.arange(16) % 3)
    scaled = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1, momentum=0.9), 128.0)
    step = compiled(model, scaled)
    step(batch)
    state = [*model.variables, *scaled.variables, *model.metrics_variables]
    before = [each.numpy() for each in state]
    report, outputs = reference_outputs(tmp_path, step, (batch,), record=True)
    assert report.agrees, report
    assert all(np.array_equal(x.numpy(), y) for x, y in zip(state, before, strict=True))
    step(batch)
    tolerance = 1e-5 if policy == "float32" else 5e-3
    for each in (model.layers[0].kernel, model.layers[1].moving_variance, scaled.step_counter):
        assert drift(outputs[f"written/{each.value.name[:-2]}"], each.numpy()) < tolerance


def test_noise_in_the_gradient_of_a_bias_ahead_of_a_norm_is_no_fault_of_adam():
    step, batch = compiled(normalised("mixed_float16"), "adam"), (floats(16, 4), np.arange(16) % 3)
    for _ in range(2):
        opdiff.assert_agrees(step, (batch,))
        step(batch)


def test_reads_and_writes_keep_their_order_in_loops_branches_and_a_saved_model(tmp_path):
    module = tf.Module()
    module.total, module.rows = (
        tf.Variable(1.0, name="total"),
        tf.Variable(floats(4, 2), name="rows"),
    )

    @tf.function
    def add(x):
        module.total.assign_add(x)

    @tf.function(input_signature=[tf.TensorSpec([3], name="x")])
    def step(x):
        first = module.total * 1
        for each in x:
            if each > 0:
                add(each * module.total)
            else:
                module.rows.scatter_sub(tf.IndexedSlices(module.total * tf.ones([2, 2]), [1, 1]))
        module.rows[0].assign(x[:2])
        return {"first": first, "last": module.total * 2}

    x = np.float32([3, -1, 4])
    tf.saved_model.save(module, str(tmp_path / "saved"), step)
    found = [reference_outputs(tmp_path, each, x)[1] for each in (step, tmp_path / "saved")]
    expected = step(x) | {"written/total": module.total, "written/rows": module.rows}
    for outputs in found:
        assert outputs.keys() == expected.keys()
        assert all(drift(outputs[name], expected[name].numpy()) < 1e-6 for name in expected)


def test_a_saved_step_whose_weights_become_nan_diverges(tmp_path):
    module = tf.Module()
    module.weight = tf.Variable([0.0, 4.0])

    @tf.function(input_signature=[tf.TensorSpec([2], name="x")])
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sqrt(module.weight * x))
        module.weight.assign_sub(tape.gradient(loss, module.weight))
        return loss

    tf.saved_model.save(module, str(tmp_path), step)
    assert np.isfinite(step([0.0, 1.0])) and np.isnan(module.weight[0])
    assert opdiff.check(tmp_path, np.float32([0, 1])).culprit.cause == "invalid"


OPTIMIZERS = {
    "descent": lambda: v1.train.GradientDescentOptimizer(0.1),
    "momentum": lambda: v1.train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
    "adam": lambda: v1.train.AdamOptimizer(0.1),
    "adagrad": lambda: v1.train.AdagradOptimizer(0.1),
    "adadelta": lambda: v1.train.AdadeltaOptimizer(1.0, epsilon=1e-2),
    "rmsprop": lambda: v1.train.RMSPropOptimizer(0.1, momentum=0.5),
    "centred": lambda: v1.train.RMSPropOptimizer(0.1, centered=True),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_session_s_training_op_gives_its_updates_and_is_recorded_on_copies(name, tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (5, 4))
        weights = v1.Variable(floats(4, 3), name="weights", use_resource=len(name) % 2 == 0)
        step = OPTIMIZERS[name]().minimize(tf.reduce_sum(tf.tanh(x @ weights)))
        session.run(v1.global_variables_initializer())
        feeds, variables = {x: floats(5, 4)}, {x.op.name: x for x in v1.global_variables()}
        session.run(step, feeds)
        before = session.run(weights)
        report, outputs = reference_outputs(tmp_path, session, feeds, outputs=step, record=True)
        assert report.agrees and (session.run(weights) == before).all(), report
        session.run(step, feeds)
        for variable, value in session.run(variables).items():
            assert drift(outputs[f"written/{variable}"], value) < 1e-5


def test_the_other_optimiser_ops_give_tensorflow_s_updates(tmp_path):
    state = [tf.Variable(np.abs(floats(5)), name=f"v{at}") for at in range(11)]
    raw, rates = tf.raw_ops, {"lr": 0.1, "beta1": 0.9, "beta2": 0.8, "epsilon": 1e-3}

    @tf.function
    def step(grad):
        def of(*names):
            return {name: next(handles) for name in names} | {"grad": grad}

        handles = (each.handle for each in state)
        raw.ResourceApplyKerasMomentum(
            **of("var", "accum"), lr=0.1, momentum=0.9, use_nesterov=True
        )
        raw.ResourceApplyAdagradV2(**of("var", "accum"), lr=0.1, epsilon=0.1)
        raw.ResourceApplyAdaMax(**of("var", "m", "v"), beta1_power=0.5, **rates)
        raw.ResourceApplyAdamWithAmsgrad(
            **of("var", "m", "v", "vhat"), beta1_power=0.5, beta2_power=0.6, **rates
        )

    grad = floats(5)
    _, outputs = reference_outputs(tmp_path, step, grad)
    step(grad)
    assert all(drift(outputs[f"written/v{at}"], x.numpy()) < 1e-6 for at, x in enumerate(state))


@pytest.fixture
def old_control_flow():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def test_tensorflow_1_s_loops_branches_and_failing_checks_are_recorded(old_control_flow, tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (3, 4), "x")
        total = v1.Variable(1.0, name="total", use_resource=False)
        rows = tf.scan(lambda state, row: tf.tanh(state + row), tf.map_fn(tf.square, x))
        write = tf.cond(x[0, 0] > 0, lambda: v1.assign_add(total, 2), lambda: v1.assign(total, 7))
        with tf.control_dependencies([write]):
            after = tf.multiply(total.read_value(), 2, "after")
        checked = tf.debugging.check_numerics(tf.math.log(-rows, "logarithm"), "rows")
        session.run(total.initializer)
        assert opdiff.check(session, {x: floats(3, 4)}, outputs=rows, record=True).agrees
        failing = opdiff.check(session, {x: floats(3, 4)}, outputs=checked, record=True)
        assert failing.culprit.op == "logarithm"
        for sign in (1, -1):
            feeds = {x: np.full((3, 4), sign, "f")}
            _, outputs = reference_outputs(tmp_path, session, feeds, outputs=after, record=True)
            assert outputs["after"] == session.run(after, feeds)


def test_an_lstm_with_dropout_is_recorded():
    layers = [keras.Input((5, 3)), keras.layers.LSTM(4, dropout=0.2, recurrent_dropout=0.2)]
    model = keras.Sequential(layers)
    opdiff.assert_agrees(model, floats(2, 5, 3), loss=tf.reduce_sum, record=True)


def test_a_variable_argument_keeps_its_gradient(tmp_path):
    image, optimizer = tf.Variable(floats(4, 4), name="image"), keras.optimizers.SGD(0.1)

    @tf.function
    def train_step(image):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(image @ image))
        optimizer.apply_gradients([(tape.gradient(loss, image), image)])
        image.assign(tf.clip_by_value(image, -1, 1))

    report, outputs = reference_outputs(tmp_path, train_step, image)
    train_step(image)
    assert report.agrees and drift(outputs["written/image"], image.numpy()) < 1e-6


def test_a_loss_trains_only_what_keras_would_and_as_keras_would(tmp_path):
    model, x = normalised(), floats(16, 4)
    model.layers[0].trainable = False

    def loss(y):
        return tf.reduce_sum(tf.sin(y))

    _, outputs = reference_outputs(tmp_path, model, x, loss=loss)
    with tf.GradientTape() as tape:
        value = loss(model(x, training=True))
    expected = tape.gradient(value, model.trainable_variables)
    gradients = [array for name, array in outputs.items() if name.startswith("gradient/")]
    assert all(drift(*pair) < 1e-5 for pair in zip(gradients, expected, strict=True))
    with pytest.warns(UserWarning, match="BatchNormalization in inference mode"):
        opdiff.check(tf.function(lambda x: model(x)), x, loss=loss)


def test_only_a_factor_of_the_whole_loss_that_is_undone_is_a_loss_scale():
    weights = tf.Variable(floats(4))

    def scale_of(loss, divisor):
        @tf.function
        def gradient(x):
            with tf.GradientTape() as tape:
                value = loss(tf.reduce_sum(weights * x), tf.reduce_sum(tf.square(weights)))
            return tape.gradient(value, weights) / divisor

        return opdiff.check(gradient, floats(4)).data["loss_scale"]["in_graph"]

    assert scale_of(lambda content, style: content + 1e4 * style, 2) == 1
    assert scale_of(lambda content, style: 1e4 * style, 2) == 1
    assert scale_of(lambda content, style: 1e4 * (content + style), 1e4) == 1e4


def test_a_compiled_function_is_recorded_by_what_it_returns():
    @tf.function(jit_compile=True)
    def mean(x):
        return tf.reduce_mean(x)

    # XLA sums in FP32, and TensorFlow's own kernel does not.
    x = np.full(8, 4e4, np.float16)
    assert mean(x) == 4e4 and np.isinf(mean.python_function(x))
    assert opdiff.check(mean, x, record=True).agrees


@pytest.mark.parametrize("mode", ["CONSTANT", "NEAREST", "REFLECT", "WRAP"])
@pytest.mark.parametrize("method", ["BILINEAR", "NEAREST"])
def test_a_projective_transform_gives_tensorflow_s_pixels(mode, method, tmp_path):
    @tf.function
    def warp(images, transforms):
        return tf.raw_ops.ImageProjectiveTransformV3(
            images=images, transforms=transforms, output_shape=[9, 8], fill_value=0.5,
            interpolation=method, fill_mode=mode,
        )  # fmt: skip

    inputs = floats(3, 5, 6, 2), floats(3, 8) * np.float32([1, 1, 4, 1, 1, 4, 0.02, 0.02])
    report, outputs = reference_outputs(tmp_path, warp, inputs, record=True)
    assert report.agrees and drift(outputs["output"], warp(*inputs)) < 1e-5, report


def test_resizing_gradients_rotation_and_mel_spectrograms_run(tmp_path):
    @tf.function
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = v1.image.resize_bilinear(tf.image.resize(x, (7, 11)), (5, 13), align_corners=True)
            loss = tf.reduce_sum(tf.sin(tf.image.resize(y, (8, 6), "nearest")))
        return tape.gradient(loss, x)

    mel = keras.layers.MelSpectrogram(128, 64, num_mel_bins=8)
    for function, x in ((gradient, floats(2, 3, 4, 2)), (mel, floats(2, 512))):
        report, outputs = reference_outputs(tmp_path, function, x, record=True)
        assert report.agrees and drift(outputs["output"], function(x)) < 1e-5, report
    rotation = keras.layers.RandomRotation(0.2)
    opdiff.assert_agrees(rotation, floats(2, 8, 8, 3), kwargs={"training": True}, record=True)


def test_fix_converts_a_keras_lstm_and_tensorflow_runs_the_result(tmp_path):
    model = keras.Sequential([keras.Input((6, 8)), keras.layers.LSTM(16), keras.layers.Dense(2)])

    @tf.function
    def chosen(x):
        y = model(x)
        return tf.cond(x[0, 0, 0] > 0, lambda: y @ tf.transpose(y), lambda: tf.zeros([4, 4]))

    x = np.abs(floats(4, 6, 8))
    report = opdiff.fix(chosen, x, to=tmp_path / "fixed.pb")
    assert report.agrees and report.data["fix"]["low_share"] > 0.8, report
    definition = v1.GraphDef.FromString((tmp_path / "fixed.pb").read_bytes())
    inner = [node for function in definition.library.function for node in function.node_def]
    assert sum(x.op == "MatMul" and x.attr["T"].type == tf.float16 for x in inner) >= 3
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(definition, name="")
        result = session.run("output:0", {"x:0": x})
    assert 0 < drift(result, chosen(x)) < 2e-2


def converted_by_tensorflow(graph, tensors):
    """On the CPU its pass has the GPU's lists, but only puts casts around what it converts."""
    config = v1.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    rewrites.optimizers.append("auto_mixed_precision_cpu")
    rewrites.meta_optimizer_iterations, rewrites.min_graph_nodes = rewrites.ONE, -1
    with graph.as_default():
        readers = {tf.cos(each).op.name: each.op.name for each in tensors}
        for name in [*readers, "y"]:
            graph.add_to_collection("train_op", graph.get_operation_by_name(name))
        painted = tf_optimizer.OptimizeGraph(config, v1.train.export_meta_graph())
    return {readers[x.name] for x in painted.node if x.name in readers and "Cast" in x.input[0]}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"LEVEL": "TENSOR_CORES_ONLY"},
        {"LEVEL": "treat_infer_as_deny"},
        {"LEVEL": "UNSAFE_FORCE_ALL"},
        {"INFERLIST_ADD": "Sin,Tanh", "INFERLIST_REMOVE": "Tanh"},
        {"DENYLIST_ADD": "Conv2D", "DENYLIST_REMOVE": "Conv2D"},
    ],
    ids=str,
)
def test_tf_amp_converts_what_tensorflow_s_pass_does(settings, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setenv(f"TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_{name}", value)
    with tf.Graph().as_default() as graph, tf.device("/device:CPU:0"):
        x = y = v1.placeholder(tf.float32, (1, 4, 4, 2), "x")
        ones, tensors = np.ones(2, "f"), []

        def norm(y):
            return tf.raw_ops.FusedBatchNorm(
                x=y, scale=ones, offset=ones, mean=ones, variance=ones, is_training=False
            )[0]

        for between in (norm, tf.nn.relu, tf.tanh, tf.sin, tf.exp):
            tensors.append(tf.nn.conv2d(y, floats(1, 1, 2, 2) / 4, 1, "SAME"))
            tensors.append(y := between(tensors[-1]))
        y = tf.identity(y, "y")
    with v1.Session(graph=graph) as session:
        report = opdiff.check(session, {x: floats(1, 4, 4, 2)}, outputs=y, policy="tf-amp-2.22")
    ours = {op["name"] for op in report.data["ops"] if op["precision"] == "fp16"}
    assert ours == converted_by_tensorflow(graph, tensors)


def test_a_step_is_reduced_but_not_frozen(tmp_path):
    total = tf.Variable(np.float32([3e4, 1]), name="total")

    @tf.function
    def accumulate(x):
        total.assign_add(x)
        return total * 2

    x = np.float32([1e4, 1])
    report = opdiff.reduce(accumulate, x, to=tmp_path / "repro", precision="fp16")
    assert report.culprit.cause == "overflow" and report.command
    refused = opdiff.fix(accumulate, x, to=tmp_path / "fixed.pb")
    assert refused.verdict == "incomplete" and "--outputs" in refused.data["obstacle"]
    assert opdiff.fix(accumulate, x, outputs="output", to=tmp_path / "fixed.pb").agrees
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(v1.GraphDef.FromString((tmp_path / "fixed.pb").read_bytes()), name="")
        result = session.run("output:0", {"x:0": x})
    assert drift(result, accumulate(x)) < 1e-3
