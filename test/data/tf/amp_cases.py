"""Random graphs, and the ops in them that TensorFlow's own pass converts."""

import random
from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2, device_properties_pb2, rewriter_config_pb2
from tensorflow.python.grappler import cluster, tf_optimizer

v1 = tf.compat.v1

# From each list, and from none.
UNARY = [tf.nn.relu, tf.identity, tf.transpose, tf.negative, tf.tanh, tf.sqrt, tf.exp, tf.sin]
BINARY = [tf.matmul, tf.matmul, tf.maximum, tf.add, tf.multiply, tf.pow]


def tangle(rng, values, count):
    for _ in range(count):
        pick = lambda: rng.choice(values[-4:])  # noqa: E731
        unary = rng.random() < 0.55
        values.append(rng.choice(UNARY)(pick()) if unary else rng.choice(BINARY)(pick(), pick()))
    return values


def build(rng):
    """Gives the ops to fetch."""
    x = v1.placeholder(tf.float32, [2, 2], "x")
    variable = v1.get_variable("variable", [2, 2], use_resource=False)
    for _ in range(12):
        values = tangle(rng, [x, variable.value()], 22)
        yield from (value.op for value in values[2:] if not value.consumers())
    for _ in range(8):

        def step(i, state):
            return i + 1, tangle(rng, [state], 5)[-1]

        start = tangle(rng, [x], 2)[-1]
        end = tf.while_loop(lambda i, _: i < 2, step, (0, start))[1]
        yield tangle(rng, [end], 3)[-1].op


def write(stem):
    with tf.Graph().as_default() as graph, tf.device("/device:GPU:0"):
        fetched = list(build(random.Random(0)))
        for op in fetched:
            graph.add_to_collection("train_op", op)
        # TensorFlow prunes before it paints.
        pruned = v1.graph_util.extract_sub_graph(graph.as_graph_def(), [op.name for op in fetched])
        meta = v1.train.export_meta_graph(graph_def=pruned, collection_list=["train_op"])
    config = config_pb2.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    rewrites.optimizers.append("auto_mixed_precision")
    rewrites.meta_optimizer_iterations = rewriter_config_pb2.RewriterConfig.ONE
    rewrites.min_graph_nodes = -1
    # The pass only reads the GPU's description, so it needs no real one.
    gpu = device_properties_pb2.NamedDevice(name="/job:localhost/replica:0/task:0/device:GPU:0")
    gpu.properties.type = "GPU"
    gpu.properties.environment.update(architecture="8.0", cuda="12000", cudnn="9000")
    painted = tf_optimizer.OptimizeGraph(config, meta, cluster=cluster.Cluster(devices=[gpu]))
    half = [n.name for n in painted.node if n.attr["T"].type == tf.float16.as_datatype_enum]
    Path(f"{stem}.pb").write_bytes(pruned.SerializeToString(deterministic=True))
    Path(f"{stem}_outputs.txt").write_text("".join(f"{op.name}\n" for op in fetched))
    Path(f"{stem}_converted.txt").write_text("".join(f"{name}\n" for name in sorted(half)))
