"""Loops, branches and lists, which make.py builds with each kind of control flow."""

import tensorflow as tf

v1 = tf.compat.v1


def nested_loops(x):
    def outer(i, total):
        _, inner = tf.while_loop(lambda j, _: j < i, lambda j, s: (j + 1, s * 0.5 + x), (0, total))
        return i + 1, inner + 1

    return tf.while_loop(lambda i, _: i < 4, outer, (0, tf.zeros_like(x)))


def branch_in_loop(x):
    def step(i, y):
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: tf.sin(y), lambda: y * 3)

    return tf.while_loop(lambda i, _: i < 5, step, (0, x))[1]


def loop_in_branch(x, taken):
    def doubled():
        return tf.while_loop(lambda y: tf.reduce_max(y) < 20, lambda y: [y * 2], [tf.abs(x)])[0]

    return tf.cond(taken, doubled, lambda: -x)


def growing_array(x):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)

    def step(i, array):
        return i + 1, array.write(i, x[: i + 1])

    array = tf.while_loop(lambda i, _: i < 3, step, (0, array))[1]
    return array.concat(), array.size()


def guarded_lookup(x, never):
    """The branch that is not taken would fail."""
    return tf.cond(never, lambda: tf.gather([1.0, 2.0], 7), lambda: x[0, 0])


def cases(x):
    yes = tf.reduce_sum(x * x) > 0
    no = tf.logical_not(yes)
    squash = tf.function(lambda y: tf.tanh(y) + tf.constant(2.0))
    yield "nested_loops", nested_loops(x)
    yield "no_iterations", tf.while_loop(lambda y: no, lambda y: [y + 1], [x])
    yield "branch_in_loop", branch_in_loop(x)
    yield "loop_in_branch", [loop_in_branch(x, yes), loop_in_branch(x, no)]
    yield "constants", [tf.cond(p, lambda: 1.5, lambda: 2.5) for p in (yes, no)]
    for name, first, second in [("tf", yes, no), ("ft", no, yes), ("tt", yes, yes)]:

        def inner(second=second):
            return tf.cond(second, lambda: tf.constant(1) + 1, lambda: 3)

        yield f"nested_branches_{name}", tf.cond(first, inner, lambda: 4)
    yield "guarded_lookup", guarded_lookup(x, no)
    yield "call_in_loop", tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, squash(y)), (0, x))
    yield "call_in_branch", [tf.cond(p, lambda: squash(x), lambda: x) for p in (yes, no)]
    yield "map", tf.map_fn(lambda row: row * tf.reduce_sum(row), x)
    yield "map_of_integers", tf.map_fn(lambda n: n * n, tf.range(4))
    yield "scan", tf.scan(lambda state, row: tf.tanh(state + row), x, reverse=True)
    yield "growing_array", growing_array(x)
    scattered = tf.TensorArray(tf.float32, 6, element_shape=[3]).scatter([5, 0, 2, 3], x)
    yield "scattered", [scattered.gather([2, 5]), scattered.read(0)]
    with tf.control_dependencies([tf.Assert(yes, ["never shown", x])]):
        yield "checked", tf.debugging.check_numerics(v1.Print(x, [x], "shown"), "never shown")
    yield "branch_gradient", tf.gradients(tf.cond(yes, lambda: tf.sin(x) * x, lambda: tf.exp(x)), x)
    if v1.control_flow_v2_enabled():
        yield "scan_gradient", tf.gradients(tf.scan(lambda s, row: tf.tanh(s * row), x) ** 2, x)
        yield "loop_gradient", tf.gradients(branch_in_loop(x), x)
