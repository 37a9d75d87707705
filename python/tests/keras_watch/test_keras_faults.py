"""Each program goes wrong in TensorFlow itself, at a line and a step that its author chose."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import opdiff
import opdiff.keras
from training import STYLES, around, batches, blamed, custom_step, data, fit, in_turn, watched

v1 = tf.compat.v1


def energy(x):
    squares = tf.square(x)  # here
    return squares / (1 + tf.reduce_sum(squares, -1, keepdims=True))


def length(x):
    return tf.sqrt(tf.square(x))  # here


def blank_row(x):
    return x * np.float32(np.arange(6) != 4)[:, None]


@pytest.mark.parametrize("style", STYLES)
def test_an_overflow_is_blamed_on_its_line_and_step(style):
    inputs = batches(3, lambda x: 1000 * x)
    report = watched(lambda: STYLES[style](around(energy, "mixed_float16"), inputs))
    assert blamed(report, "overflow", "forward", 3)["type"] == "Square"
    assert report.data["ending"] == "stopped" and "torch" not in report.text.lower()


@pytest.mark.parametrize("style", STYLES)
def test_a_nan_gradient_is_blamed_on_its_forward_line(style):
    model = around(length)
    report = watched(lambda: STYLES[style](model, batches(2, blank_row)))
    assert blamed(report, "invalid", "backward", 2)["reaches"]["sink"] in ("weight", "state")
    assert np.isnan(model.get_weights()[0]).any()


def test_nan_in_the_data_is_said_to_come_with_it():
    report = watched(lambda: fit(around(tf.tanh), batches(1, lambda x: x / blank_row(x) * 0)))
    assert report.data["culprit"]["event"] == "outside-data" and report.culprit.step == 1


@pytest.mark.parametrize("style", ["function", "eager"])
def test_an_overflow_that_ends_in_finite_values_is_found_in_the_first_step(style):
    def norm(x):
        power = tf.reduce_mean(tf.square(x * 500), -1, keepdims=True)  # here
        return x * 500 * tf.math.rsqrt(power)

    model = around(norm, "mixed_float16")
    blamed(watched(lambda: STYLES[style](model, batches())), "overflow", step=0)


@pytest.mark.parametrize("style", ["function", "eager"])
def test_an_epsilon_that_fp16_loses_is_an_underflow(style):
    def unit(x):
        size = tf.reduce_sum(tf.abs(x), -1, keepdims=True) + 1e-8  # here
        return x / size

    model = around(unit, "mixed_float16")
    blamed(watched(lambda: STYLES[style](model, batches(1, blank_row))), "underflow", "forward", 1)


@pytest.mark.parametrize("style", ["function", "eager"])
def test_a_loss_scale_that_falls_below_one_blames_the_gradient(style):
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), 8.0)
    model, inputs = around(length, "mixed_float16"), [blank_row(x) for x in batches(count=6)]
    report = watched(lambda: STYLES[style](model, inputs, optimizer))
    # In step 0 the blank row has no error, and so no gradient.
    assert blamed(report, "invalid", "backward", 4)["reaches"]["sink"] == "loss-scale"
    assert float(optimizer.dynamic_scale) == 0.5


def test_an_op_in_a_loop_is_named_with_its_iteration_and_with_what_was_really_drawn():
    state = tf.Variable([1.0])

    @tf.function
    def walk():
        x, first_bad = state * 1, -1
        for turn in tf.range(200):
            noise = tf.random.normal([1])
            first_bad = turn if first_bad < 0 and noise[0] < -2 else first_bad
            x += tf.math.log(noise + 2)  # here
        state.assign(x)
        return first_bad

    tf.random.set_seed(0)
    turns = []
    report = watched(lambda: turns.append(int(walk())), stop=False)
    assert blamed(report, "invalid")["iterations"] == turns


def test_a_failing_check_and_a_custom_gradient_are_blamed_on_their_lines():
    def logarithm(x):
        y = tf.math.log(x)  # here
        return tf.debugging.check_numerics(y, "y")

    @tf.custom_gradient
    def steep(x):
        def gradient(dy):
            return dy * tf.exp(1000 + x)  # here

        return x * 1, gradient

    for wrap in (tf.function, lambda function: function):
        with pytest.raises(tf.errors.InvalidArgumentError), opdiff.watch() as watch:
            wrap(logarithm)(tf.constant([-1.0, 1]))
        blamed(watch.report, "invalid")
        step = wrap(custom_step(around(steep)))
        blamed(watched(lambda step=step: in_turn(step, batches())), "overflow", "backward", 0)


@pytest.fixture(params=[False, True], ids=["frames", "functions"])
def graph(request):
    (v1.enable_control_flow_v2 if request.param else v1.disable_control_flow_v2)()
    with tf.Graph().as_default() as graph:
        yield graph
    v1.enable_control_flow_v2()


def test_a_session_s_loop_is_watched_through_its_recurrence(graph):
    x = v1.placeholder(tf.float32, (6, 4))
    weights = v1.Variable(data(4, 4), use_resource=False)
    states = tf.scan(lambda state, row: length(tf.tanh(row[None] @ weights))[0] + state / 2, x)
    loss = tf.reduce_mean(v1.nn.dropout(states, rate=0.1))
    step = v1.train.AdamOptimizer().minimize(loss)
    start = v1.global_variables_initializer()
    graph.finalize()

    def train(inputs):
        with v1.Session() as session:
            session.run(start)
            for batch in inputs:
                session.run([step, loss], {x: batch})

    sound = watched(lambda: train(batches()), check=True)
    assert sound.agrees and sound.data["steps"] == 4 and sound.data["checked_ops"] > 200, sound
    blamed(watched(lambda: train(batches(2, blank_row))), "invalid", "backward", 2)


def test_updates_that_16_bit_weights_lose_are_rounding():
    weights = tf.Variable(tf.ones(8, tf.bfloat16))

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(weights)
        weights.assign_sub(1e-3 * tape.gradient(loss, weights))  # here

    blamed(watched(lambda: [step() for _ in range(30)]), "rounding")
    assert (weights.numpy() == 1).all()


@pytest.mark.parametrize("style", ["function", "eager", "compiled"])
def test_a_check_finds_gradients_that_vanish_without_a_loss_scale(style):
    model = around(tf.tanh, "mixed_float16")
    weights, optimizer = model.trainable_variables, keras.optimizers.Adam(epsilon=1e-12)
    optimizer.build(weights)

    def step(x):
        with tf.GradientTape() as tape:
            loss = 1e-8 * tf.reduce_mean(tf.square(tf.cast(model(x), tf.float32)))
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    before = model.get_weights()
    run = step if style == "eager" else tf.function(step, jit_compile=style == "compiled")
    report = watched(lambda: in_turn(run, batches()), check=True)
    assert all(map(np.array_equal, before, model.get_weights()))
    assert (report.culprit.cause, report.culprit.phase) == ("underflow", "backward"), report
    assert "LossScaleOptimizer" in report.data["culprit"]["cure"]


def test_a_check_holds_a_kernel_in_a_loop_to_its_bound(tmp_path):
    @tf.function
    def counts(x):
        total = tf.zeros([], tf.float32)
        for _ in tf.range(2):
            total += tf.cast(tf.cumsum(x)[-1], tf.float32)  # here
        return total

    # This kernel adds in FP16, where a count stops at 2048.
    x = tf.ones(4000, tf.float16)
    assert counts(x) == 2 * 2048
    report = watched(lambda: counts(x), check=True, trace=tmp_path / "step.h5")
    assert blamed(report, "wrong-result")["iterations"] == [0]
    assert opdiff.check(tmp_path / "step.h5").culprit.type == "Cumsum"


def test_a_compiled_step_is_judged_by_what_it_returned():
    def mean(x):
        return tf.reduce_mean(x)  # here

    # XLA sums in FP32, and TensorFlow's own kernel does not.
    x = tf.fill([8], tf.constant(4e4, tf.float16))
    assert tf.function(mean, jit_compile=True)(x) == 4e4 and np.isinf(mean(x))
    assert watched(lambda: tf.function(mean, jit_compile=True)(x), check=True).agrees
    blamed(watched(lambda: tf.function(mean)(x)), "overflow")


def test_the_callback_stops_fit_and_leaves_nothing_behind():
    model, callback = around(length), opdiff.keras.Watch()
    with pytest.raises(opdiff.Diverged):
        fit(model, batches(2, blank_row), callbacks=[callback])
    blamed(callback.report, "invalid", "backward", 2)
    assert not opdiff.Watch.running and "evaluate" not in vars(model)
    fit(around(tf.tanh), batches(), callbacks=[callback])
    assert callback.report.agrees and callback.report.data["steps"] == 4


def test_an_allowed_function_and_an_unwatched_step_raise_no_alarm():
    def train():
        fit(around(length), batches(2, blank_row, count=3))

    assert watched(train, allow="length").culprit is None
    assert watched(train, from_step=3).culprit is None
