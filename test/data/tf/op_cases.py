"""Every op that opdiff lists, on small constants. A gradient op comes from its forward op."""

import numpy as np
import tensorflow as tf

raw = tf.raw_ops
v1 = tf.compat.v1
rng = np.random.default_rng(0)


def data(*shape, low=-2.0, high=2.0):
    return tf.constant(rng.uniform(low, high, shape).astype("f"))


def with_gradients(function, *operands):
    result = function(*operands)
    first = tf.nest.flatten(result)[0]
    gradients = tf.gradients(first, list(operands), grad_ys=data(*first.shape))
    return result, [tf.convert_to_tensor(gradient) for gradient in gradients]


def elementwise():
    x, y, unit, positive = data(2, 3), data(3), data(2, 3, low=-0.9, high=0.9), data(2, 3, low=1.1)
    for name in [
        "Abs",
        "Asinh",
        "Atan",
        "Cos",
        "Cosh",
        "Erf",
        "Erfc",
        "Exp",
        "Expm1",
        "Neg",
        "Sigmoid",
        "Sin",
        "Sinh",
        "Square",
        "Tan",
    ]:
        yield name, with_gradients(lambda x, name=name: getattr(raw, name)(x=x), x)
    for name in ["Acos", "Asin", "Atanh", "Tanh"]:
        yield name, with_gradients(lambda x, name=name: getattr(raw, name)(x=x), unit)
    for name in ["Acosh", "Inv", "Log", "Log1p", "Reciprocal", "Rsqrt", "Sqrt"]:
        yield name, with_gradients(lambda x, name=name: getattr(raw, name)(x=x), positive)
    yield "InvGrad", raw.InvGrad(y=x, dy=unit)
    for name in ["Ceil", "Floor", "Rint", "Round", "Sign"]:
        yield name, getattr(raw, name)(x=tf.constant([-2.5, -0.5, 0.0, 0.5, 1.5, 2.7]))
    for name in [
        "Add",
        "AddV2",
        "Div",
        "Maximum",
        "Minimum",
        "Mul",
        "RealDiv",
        "SquaredDifference",
        "Sub",
    ]:
        yield name, with_gradients(lambda x, y, name=name: getattr(raw, name)(x=x, y=y), x, y)
    yield "Pow", with_gradients(tf.pow, positive, y)
    for name in ["DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py"]:
        yield name, getattr(raw, name)(x=[0.0, 2.0, 0.0], y=[0.0, 3.0, 4.0])
    for name in ["Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod"]:
        yield f"{name}_integers", getattr(raw, name)(x=[7, -7, 7, -7, 6], y=[2, 2, -2, -2, 3])
        yield f"{name}_floats", getattr(raw, name)(x=[7.5, -7.5, 7.5], y=[2.0, 2.0, -2.0])
    for name in ["Equal", "Greater", "GreaterEqual", "Less", "LessEqual", "NotEqual"]:
        yield name, getattr(raw, name)(x=[1.0, 2.0, 3.0, np.nan], y=2.0)
    for name in ["IsFinite", "IsInf", "IsNan"]:
        yield name, getattr(raw, name)(x=[1.0, np.inf, -np.inf, np.nan])
    yield "logic", [(x > 0) & (y > 0), (x > 0) | (y > 0), ~(x > 0)]
    yield "AddN", tf.add_n([x, unit, positive])
    yield "ClipByValue", raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=1.0)
    yield "Select", [v1.where([True, False], x, unit), tf.where(y > 0, x, 7.0)]
    yield "Cast", [tf.cast(x * 3, tf.int32), tf.cast([0, 300], tf.uint8), tf.cast([0.0, 0.1], bool)]
    yield "constants", [tf.constant(3.0, shape=[2, 2]), tf.constant([1.5], tf.float16), [True]]
    yield "doubles", tf.exp(tf.constant([0.1, 20.0], tf.float64))
    for name in ["Elu", "LeakyRelu", "Relu", "Relu6", "Selu", "Softplus", "Softsign"]:
        yield name, with_gradients(lambda x, name=name: getattr(raw, name)(features=x * 4), x)
    yield "softmax", [with_gradients(f, data(2, 2, 3)) for f in (tf.nn.softmax, tf.nn.log_softmax)]
    labels = tf.nn.softmax(unit)
    yield "xent", with_gradients(lambda x: tf.nn.softmax_cross_entropy_with_logits(labels, x), x)
    sparse = tf.nn.sparse_softmax_cross_entropy_with_logits
    yield "sparse_xent", with_gradients(lambda x: sparse([2, 0], x), x)
    for name in ["Snapshot", "StopGradient", "PreventGradient"]:
        yield name, getattr(raw, name)(input=x)
    yield "copies", [raw.DeepCopy(x=x), tf.identity_n([x, [1, 2]]), tf.ensure_shape(x, [2, None])]
    yield "default", v1.placeholder_with_default(x, [None, 3])


def reductions():
    x = data(2, 3, 4)
    for name in ["Max", "Mean", "Min", "Prod", "Sum"]:
        reduce = getattr(raw, name)
        yield name, with_gradients(lambda x, f=reduce: f(input=x, axis=[0, -1]), x)
        yield f"{name}_kept", [reduce(input=x, axis=1, keep_dims=True), reduce(input=x, axis=[])]
    yield "logical", [tf.reduce_all(x > -1.5, 2), tf.reduce_any(x > 1.5, [0, 1])]
    yield "arg", [tf.argmax(x, 1), tf.argmin(x, -1, tf.int32)]
    yield "scans", [tf.cumsum(x, 1, True, True), tf.math.cumprod(x, -1)]
    yield "L2Loss", with_gradients(tf.nn.l2_loss, x)
    yield "MatMul", with_gradients(lambda a, b: tf.matmul(a, b, True, True), data(3, 2), data(4, 3))
    yield "BatchMatMul", raw.BatchMatMul(x=x, y=x, adj_y=True)
    yield "BatchMatMulV2", with_gradients(tf.matmul, data(2, 1, 2, 3), x)
    yield "BatchMatMulV3", raw.BatchMatMulV3(x=x, y=x, adj_x=True, Tout=tf.float32)
    yield "Einsum", with_gradients(lambda a, b: tf.einsum("bij,jk->bki", a, b), x, data(4, 2))


def layouts():
    x, image = data(2, 3, 4), data(2, 4, 6, 4)
    unknown = v1.placeholder_with_default(x, None)
    yield "shapes", [tf.shape_n([unknown, image]), tf.size(unknown), tf.rank(unknown)]
    yield "BroadcastArgs", tf.broadcast_dynamic_shape([3, 1], [2, 1, 4])
    for name, s0, s1 in [
        ("wider", [3, 1], [2, 1, 4]),
        ("same", [1, 2], [1, 2]),
        ("scalar", [], [1]),
    ]:
        yield f"axes_{name}", raw.BroadcastGradientArgs(s0=tf.constant(s0, tf.int32), s1=s1)
    yield "ListDiff", raw.ListDiff(x=[0, 1, 2, 3], y=[2, 0])
    yield "filled", [tf.fill([2, 1], 2.5), tf.zeros_like(unknown), raw.OnesLike(x=x)]
    yield (
        "ranges",
        [tf.range(7, 1, -2), tf.range(0.0, 1.0, 0.3), raw.LinSpace(start=1.0, stop=2.0, num=4)],
    )
    yield "reshapes", [tf.reshape(x, [-1, 6]), tf.expand_dims(x, -2), tf.squeeze(data(1, 2, 1))]
    yield "Squeeze", tf.squeeze(data(1, 2, 1), [-1])
    yield "Transpose", with_gradients(lambda x: tf.transpose(x, [2, 0, 1]), x)
    yield "BroadcastTo", with_gradients(lambda x: tf.broadcast_to(x, [2, 2, 3]), data(2, 1))
    yield "Tile", with_gradients(lambda x: tf.tile(x, [2, 1, 2]), x)
    yield "ConcatV2", with_gradients(lambda a, b: tf.concat([a, b], 1), x, data(2, 1, 4))
    yield "Concat", raw.Concat(concat_dim=2, values=[x, x])
    yield "Pack", with_gradients(lambda a, b: tf.stack([a, b], -2), x, x * 2)
    yield "splits", [tf.split(x, 2, 2), tf.split(x, [1, -1, 1], -1)]
    yield "Slice", with_gradients(lambda x: tf.slice(x, [1, 0, 1], [1, -1, 2]), x)
    subscripts = [
        np.s_[1],
        np.s_[..., -1],
        np.s_[None, :, ::-2, None],
        np.s_[:, None, ..., 1:3, None],
        np.s_[-1, 5:0:-1, -9:9:3],
        np.s_[0, ..., 2, 1],
    ]
    for index, subscript in enumerate(subscripts):
        yield f"StridedSlice_{index}", with_gradients(lambda x, s=subscript: x[s], x)
    yield "empty_slices", [x[:, -9::-1], x[:, 2:1]]
    pads = [[0, 0], [2, 1], [1, 3]]
    yield "Pad", [with_gradients(lambda x: tf.pad(x, pads), x), tf.pad(x, pads, constant_values=9)]
    yield "MirrorPad", [tf.pad(x, pads, mode) for mode in ("REFLECT", "SYMMETRIC")]
    yield "reverses", [tf.reverse(x, [0, -1]), tf.reverse_sequence(x, [2, 3, 0], 2, 1)]
    yield "depth", [tf.nn.depth_to_space(image, 2), tf.nn.space_to_depth(image, 2)]
    blocks = tf.space_to_batch(image, [2, 3], [[1, 1], [0, 3]])
    yield "batch", [blocks, tf.batch_to_space(blocks * 2, [2, 3], [[2, 0], [1, 1]])]


def indexing():
    x, rows = data(2, 3, 4), data(4, 2)
    yield "Gather", raw.Gather(params=rows, indices=[[3, 0]])
    yield "GatherV2", with_gradients(lambda x: tf.gather(x, [3, 0, 3]), rows)
    yield "batched", [tf.gather(x, [[1], [0]], axis=a, batch_dims=1) for a in (1, 2)]
    yield "GatherNd", with_gradients(lambda x: tf.gather_nd(x, [[1, 2], [0, 0], [1, 2]]), x)
    for name in ("TensorScatterUpdate", "TensorScatterAdd"):
        yield name, getattr(raw, name)(tensor=rows, indices=[[3], [1]], updates=data(2, 2))
    yield "segments", tf.math.unsorted_segment_sum(rows, [2, -1, 0, 2], 4)
    yield "stitch", tf.dynamic_stitch([[0, 1, 2, 3], 1], [rows, [8.0, 9.0]])
    yield "OneHot", [tf.one_hot([0, -1, 2, 5], 3), tf.one_hot([[1, 0]], 2, 5, 7, axis=0)]
    yield "Where", tf.where(x > 1)
    yield "top", [tf.math.top_k(x, 2), tf.math.in_top_k([0, 1, 0, 1], rows, 1)]
    yield "band", [tf.linalg.band_part(x, 0, -1), tf.linalg.band_part(x, 1, 1)]


def windows():
    x, volume = data(2, 6, 5, 4), data(1, 3, 4, 3, 2)
    explicit = [[0, 0], [1, 0], [2, 1], [0, 0]]
    for name, padding in [("same", "SAME"), ("valid", "VALID"), ("explicit", explicit)]:
        conv = lambda x, w, p=padding: tf.nn.conv2d(x, w, [2, 3], p)  # noqa: E731
        yield f"conv_{name}", with_gradients(conv, x, data(3, 2, 4, 3))
        depthwise = lambda x, w, p=padding: tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], p)  # noqa: E731
        yield f"depthwise_{name}", with_gradients(depthwise, x, data(3, 3, 4, 2))
        yield f"max_{name}", with_gradients(lambda x, p=padding: tf.nn.max_pool2d(x, 3, 2, p), x)
    for padding in ("SAME", "VALID"):
        yield f"avg_{padding}", with_gradients(lambda x, p=padding: tf.nn.avg_pool2d(x, 3, 2, p), x)
    first = tf.transpose(x, [0, 3, 1, 2])
    for name, op, *operands in [
        ("conv", lambda x, w: tf.nn.conv2d(x, w, [2, 1], "SAME", "NCHW"), data(3, 2, 4, 3)),
        (
            "depthwise",
            lambda x, w: tf.nn.depthwise_conv2d(x, w, [1, 1, 2, 2], "SAME", "NCHW"),
            data(3, 3, 4, 1),
        ),
        ("max", lambda x: tf.nn.max_pool2d(x, [3, 2], [2, 1], "SAME", "NCHW")),
        ("avg", lambda x: tf.nn.avg_pool2d(x, [3, 2], [2, 1], "SAME", "NCHW")),
    ]:
        yield f"{name}_NCHW", op(first, *operands)
    yield "dilated", tf.nn.conv2d(x, data(2, 2, 4, 2), 1, "SAME", dilations=[2, 3])
    yield "grouped", tf.nn.conv2d(x, data(2, 2, 2, 4), 1, "VALID")
    yield (
        "pointwise",
        with_gradients(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), x, data(1, 1, 4, 2)),
    )
    yield "transposed", tf.nn.conv2d_transpose(x, data(3, 3, 2, 4), [2, 11, 10, 2], 2, "SAME")
    conv3d = lambda x, w: tf.nn.conv3d(x, w, [1, 1, 2, 1, 1], "SAME")  # noqa: E731
    yield "conv3d", with_gradients(conv3d, volume, data(2, 2, 2, 2, 2))
    for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d):
        yield pool.__name__, with_gradients(lambda x, f=pool: f(x, 2, 2, "SAME"), volume)
    yield (
        "MaxPoolV2",
        raw.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 2, 1, 1], padding="SAME"),
    )
    yield "LRN", [tf.nn.lrn(x), tf.nn.lrn(x, 1, 2.0, 0.3, 0.75)]
    yield "BiasAdd", with_gradients(tf.nn.bias_add, x, data(4))
    yield "BiasAddV1", raw.BiasAddV1(value=x, bias=data(4))
    yield "BiasAdd_NCHW", with_gradients(lambda x, b: tf.nn.bias_add(x, b, "NCHW"), x, data(6))


def batch_norms():
    x, mean, variance = data(2, 3, 2, 3), data(3), data(3, low=0.5)
    for name, training, layout in [
        ("FusedBatchNorm", True, "NHWC"),
        ("FusedBatchNormV2", False, "NHWC"),
        ("FusedBatchNormV3", True, "NCHW"),
        ("FusedBatchNormV3", False, "NCHW"),
    ]:

        def norm(x, scale, offset, name=name, training=training, layout=layout):
            return getattr(raw, name)(
                x=x,
                scale=scale,
                offset=offset,
                mean=mean,
                variance=variance,
                is_training=training,
                data_format=layout,
                exponential_avg_factor=0.25,
            )[: 3 if training else 1]

        yield f"{name}_{training}", with_gradients(norm, x, data(3), data(3))


def images():
    x = data(2, 3, 5, 2)
    for corners, centres in [(False, False), (True, False), (False, True)]:
        flags = {"align_corners": corners, "half_pixel_centers": centres}
        for name in ("ResizeBilinear", "ResizeNearestNeighbor"):
            yield f"{name}_{corners}_{centres}", getattr(raw, name)(images=x, size=[7, 3], **flags)
    yield "bytes", raw.ResizeBilinear(images=tf.cast(x * 50 + 100, tf.uint8), size=[2, 2])
    boxes = [[0.1, 0.2, 0.9, 0.7], [0.8, -0.3, 0.1, 1.2], [0.15, 0.2, 0.9, 0.75], [0, 0, 0.2, 0.2]]
    yield "crop", tf.image.crop_and_resize(x, boxes, [1, 0, 0, 1], [3, 4], extrapolation_value=9)
    common = {"boxes": boxes, "scores": [0.5, 0.7, 0.9, 0.1], "max_output_size": 3}
    yield (
        "nms",
        [raw.NonMaxSuppression(**common), raw.NonMaxSuppressionV2(**common, iou_threshold=0.9)],
    )
    yield "nms3", raw.NonMaxSuppressionV3(**common, iou_threshold=0.5, score_threshold=0.2)


def cases():
    for family in (elementwise, reductions, layouts, indexing, windows, batch_norms, images):
        yield from family()
