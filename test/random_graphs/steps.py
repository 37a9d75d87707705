"""The ways in which a random graph grows. Each step adds one op, or a few that belong together."""

import numpy as np
from onnx import TensorProto, helper

from graph import RUNTIME_DOMAIN, Graph, Unfit, declared

STEPS = []
ANYWHERE = (
    "Abs Asinh Atan Celu Cos Dropout Elu Erf Gelu HardSigmoid HardSwish Identity LeakyRelu Mish "
    "Neg Relu Selu Shrink Sigmoid Sin Softplus Softsign Swish Tanh ThresholdedRelu"
)
REDUCTIONS = "L1 L2 LogSumExp Max Mean Min Prod Sum SumSquare"


def step(function):
    STEPS.append(function)
    return function


def axis_of(g, shape):
    return g.between(-len(shape) if g.opset >= 11 else 0, len(shape) - 1)


def positive(g, x):
    return g.add("Add", g.add("Abs", x), 1.0)


@step
def activation(g):
    g.add(g.pick(*ANYWHERE.split()), g.tensor()[0])


@step
def function_with_a_domain(g):
    x, _ = g.tensor()
    if g.pick(True, False):
        g.add(g.pick("Log", "Sqrt", "Reciprocal"), positive(g, x))
    else:
        kind = g.pick("Acos", "Asin", "Atanh", "Cosh", "Exp", "Sinh", "Tan")
        g.add(kind, g.add("Mul", g.add("Tanh", x), 0.9))


@step
def arithmetic(g):
    x, shape = g.tensor()
    g.add(g.pick("Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean", "PRelu"), x, g.like(shape))


@step
def quotient_or_power(g):
    x, shape = g.tensor()
    if g.pick(True, False):
        g.add("Div", g.like(shape), positive(g, x))
    else:
        g.add("Pow", positive(g, x), g.pick(2.0, 0.5, -1.3, 3, g.floats(shape[-1], size=0.3)))


@step
def clamp(g):
    x, _ = g.tensor()
    g.add_listing("Clip", x, 11, min=-0.5, max=g.pick(None, 1.5))


@step
def choice(g):
    x, shape = g.tensor()
    test = g.pick("Less", "Greater", "LessOrEqual", "GreaterOrEqual")
    g.add("Where", g.add(test, x, g.like(shape)), x, g.like(shape))


@step
def whole_numbers(g):
    x, _ = g.tensor()
    scaled = g.add("Mul", x, 3.0)
    if g.pick(True, False):
        g.add(g.pick("Floor", "Ceil", "Round", "Sign"), scaled)
    else:
        whole = g.add("Cast", scaled, to=g.pick(TensorProto.INT32, TensorProto.INT64))
        g.add("Cast", whole, to=TensorProto.FLOAT)


@step
def buckets(g):
    scaled = g.add("Mul", g.add("Sigmoid", g.tensor(1, 2, 3)[0]), 15.0)
    g.add("Gather", g.floats(16, 2), g.add("Cast", scaled, to=TensorProto.INT64))


@step
def ranking(g):
    x, shape = g.tensor()
    axis = axis_of(g, shape)
    if g.pick(True, False):
        g.add(g.pick("ArgMax", "ArgMin"), x, axis=axis, keepdims=g.pick(0, 1))
    else:
        g.add("TopK", x, [g.between(1, shape[axis])], axis=axis, results=2)


@step
def reduction(g):
    x, shape = g.tensor()
    kind = "Reduce" + g.pick(*REDUCTIONS.split())
    axes = g.random.permutation(len(shape))[: g.between(1, 2)].tolist()
    if g.opset >= (13 if kind == "ReduceSum" else 18):
        g.add(kind, x, axes, keepdims=g.pick(0, 1))
    else:
        g.add(kind, x, axes=axes, keepdims=g.pick(0, 1))


@step
def along_an_axis(g):
    x, shape = g.tensor()
    kind = g.pick("Softmax", "LogSoftmax", "LpNormalization", "Hardmax", "Flatten", "CumSum")
    if kind == "CumSum":
        g.add(kind, x, axis_of(g, shape), exclusive=g.pick(0, 1), reverse=g.pick(0, 1))
    else:
        g.add(kind, x, axis=axis_of(g, shape))


@step
def product(g):
    x, shape = g.tensor(2, 3, 4)
    weights = g.floats(shape[-1], g.between(1, 9), size=shape[-1] ** -0.5)
    kind = g.pick("MatMul", "MatMul", "Gemm", "Einsum")
    if kind == "Gemm":
        g.add(kind, x, weights.T, g.floats(weights.shape[1]), transB=1, alpha=0.7, beta=1.3)
    elif kind == "Einsum":
        g.add(kind, x, weights, equation="...i,ij->j...")
    else:
        g.add("Add", g.add(kind, x, weights), g.floats(weights.shape[1]))


def window(g, axes):
    kernel = [g.between(1, 3) for _ in range(axes)]
    pads = [g.between(0, size - 1) for size in kernel * 2]
    strides = [g.between(1, 2) for _ in kernel]
    return {"kernel_shape": kernel, "strides": strides, "pads": pads}


@step
def convolution(g):
    x, shape = g.tensor(3, 4)
    how = window(g, len(shape) - 2) | {"group": g.pick(1, shape[1])}
    if g.pick(True, False, False):
        how |= {"pads": None, "auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
        # With a stride longer than the kernel, ONNX Runtime's ConvTranspose leaves the standard.
        how["strides"] = list(map(min, how["strides"], how["kernel_shape"]))
    else:
        how["dilations"] = [g.between(1, 2) for _ in shape[2:]]
    each = g.between(1, 3)
    kind = g.pick("Conv", "ConvTranspose")
    sizes = (each * how["group"], shape[1] // how["group"]) if kind == "Conv" else (shape[1], each)
    weights = g.floats(*sizes, *how["kernel_shape"], size=0.4)
    g.add(kind, x, weights, *g.pick([], [g.floats(each * how["group"])]), **how)


@step
def pooling(g):
    x, shape = g.tensor(3, 4)
    kind = g.pick("MaxPool", "AveragePool", "LpPool")
    if g.pick(True, False, False):
        g.add("Global" + kind, x)
    else:
        counts = g.pick(0, 1) if kind == "AveragePool" else None
        how = window(g, len(shape) - 2)
        g.add(kind, x, **how, ceil_mode=g.pick(None, 1), count_include_pad=counts)


@step
def normalisation(g):
    x, shape = g.tensor(3, 4)
    channels = [g.floats(shape[1]) for _ in range(3)]
    last = g.floats(shape[-1])
    g.pick(
        lambda: g.add("BatchNormalization", x, *channels, 0.5 + g.floats(shape[1]) ** 2),
        lambda: g.add("InstanceNormalization", x, *channels[:2]),
        lambda: g.add("GroupNormalization", x, *channels[:2], num_groups=g.pick(1, shape[1])),
        lambda: g.add("LayerNormalization", x, last, last, results=g.pick(1, 3)),
        lambda: g.add("RMSNormalization", x, last),
        lambda: g.add("MeanVarianceNormalization", x, axes=[0, len(shape) - 1]),
        lambda: g.add("LRN", x, size=3, alpha=0.2),
    )()


@step
def resize(g):
    x, shape = g.tensor(4)
    scales = [1.0, 1.0, *(g.pick(0.6, 0.75, 1.5, 1.7, 2.0, 3.0) for _ in range(2))]
    if g.opset < 11:
        kind = "Resize" if g.opset == 10 else "Upsample"
        g.add(kind, x, scales, mode=g.pick("nearest", "linear"))
        return
    how = {
        "mode": g.pick("nearest", "linear", "cubic"),
        "nearest_mode": g.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "coordinate_transformation_mode": g.pick(
            "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"
        ),
    }
    if how["mode"] == "cubic":
        how |= {"cubic_coeff_a": g.pick(-0.5, -0.75), "exclude_outside": g.pick(0, 1)}
    nothing = np.zeros(0, "f") if g.opset < 13 else None
    if g.pick(True, False):
        g.add("Resize", x, nothing, scales, **how)
        return
    how |= g.pick({}, {}, {"coordinate_transformation_mode": "align_corners"})
    g.add("Resize", x, nothing, nothing, [*shape[:2], g.between(2, 20), g.between(2, 20)], **how)


@step
def grid_sample(g):
    x, shape = g.tensor(4)
    mode = g.pick("nearest", *(["linear", "cubic"] if g.opset >= 20 else ["bilinear", "bicubic"]))
    outside = g.pick("zeros", "border", "reflection")
    grid = g.floats(shape[0], 3, 4, 2, size=0.7)
    g.add("GridSample", x, grid, mode=mode, padding_mode=outside, align_corners=g.pick(0, 1))


@step
def rearrangement(g):
    x, shape = g.tensor()
    axis = axis_of(g, shape)
    g.pick(
        lambda: g.add("Transpose", x, perm=g.random.permutation(len(shape)).tolist()),
        lambda: g.add("Reshape", x, g.pick([-1, shape[-1]], [0, -1], [1, 1, shape[0], -1])),
        lambda: g.add_listing("Unsqueeze", x, 13, axes=[axis]),
        lambda: g.add("Concat", x, g.like(shape), axis=axis),
        lambda: g.add("Split", x, axis=axis, results=2, num_outputs=2 if g.opset >= 18 else None),
        lambda: g.add("Tile", x, [g.between(1, 2) for _ in shape]),
        lambda: g.add("Expand", x, [2, *shape]),
        lambda: g.add("Trilu", x, g.between(-1, 1), upper=g.pick(0, 1)),
        lambda: g.add("SpaceToDepth", x, blocksize=2),
        lambda: g.add("DepthToSpace", x, blocksize=2, mode=g.pick(None, "CRD")),
    )()


@step
def slice_or_pad(g):
    x, shape = g.tensor()
    axis = axis_of(g, shape)
    pads = [g.between(0, min(2, size - 1)) for size in shape * 2]
    mode = g.pick("constant", "reflect", "edge", "wrap" if g.opset >= 19 else "edge")
    if g.pick(True, False):
        g.add("Slice", x, [g.between(-9, 9)], [g.between(-12, 12)], [axis], [g.pick(1, 2, -1, -2)])
    elif g.opset >= 11:
        g.add("Pad", x, pads, 0.3, mode=mode)
    else:
        g.add("Pad", x, pads=pads, mode=mode, value=0.3)


@step
def indexing(g):
    x, shape = g.tensor()
    axis = axis_of(g, shape)
    indices = g.random.integers(0, shape[axis], shape)
    fold = g.pick("add", "mul", "max", "min")
    rows = g.random.permutation(shape[0])[:2, None]
    updates = g.floats(len(rows), *shape[1:])
    g.pick(
        lambda: g.add("Gather", x, g.random.integers(0, shape[axis], 3), axis=axis),
        lambda: g.add("GatherElements", x, indices, axis=axis),
        lambda: g.add("GatherND", x, rows),
        lambda: g.add("Compress", x, g.floats(shape[axis]) > -0.5, axis=axis),
        lambda: g.add("ScatterElements", g.floats(*shape), indices, x, axis=axis, reduction=fold),
        lambda: g.add("ScatterND", x, rows, updates, reduction=g.pick(None, fold)),
    )()


@step
def made_from_a_shape(g):
    x, shape = g.tensor()
    half = helper.make_tensor("half", TensorProto.FLOAT, [1], [0.5])
    made = g.pick(
        lambda: g.add("ConstantOfShape", g.add("Shape", x), value=half),
        lambda: g.add("EyeLike", x),
        lambda: g.add("Range", 0.0, float(shape[-1]), 1.0),
        lambda: g.add(
            "OneHot", g.between(0, shape[-1] - 1) * np.ones(1, "q"), shape[-1], [0.1, 0.9]
        ),
        lambda: g.add("CastLike", g.add("Size", x), x),
        lambda: g.add("HannWindow", shape[-1]),
    )()
    g.add("Add", x, made)


@step
def recurrence(g):
    x, shape = g.tensor(3)
    kind, gates = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, count = g.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    weights = [g.floats(count, 3 * gates, width, size=0.4) for width in (shape[2], 3)]
    how = {"hidden_size": 3, "direction": direction, "results": 2}
    how["linear_before_reset"] = g.pick(0, 1) if kind == "GRU" else None
    g.add(kind, x, *weights, g.floats(count, 6 * gates), **how)


@step
def loss(g):
    x, shape = g.tensor(2, 3)
    labels = g.random.integers(0, shape[1], shape[:1] + shape[2:])
    kind = g.pick("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss")
    g.add(kind, x, labels, reduction=g.pick("mean", "sum", "none"))


@step
def attention(g):
    x, (batch, count, width) = g.tensor(3)
    queries = g.add("MatMul", g.add("Tanh", x), g.floats(width, 32, size=0.4))
    length = g.pick(count, count + 2)
    keys, values = g.floats(2, batch, length, 32)
    causal = g.pick(0, 1)
    kind = g.pick("Attention", "MultiHeadAttention", "GroupQueryAttention")
    if kind == "Attention":
        g.add(kind, queries, keys, values, q_num_heads=2, kv_num_heads=2, is_causal=causal)
        return
    how = {"num_heads": 2, "domain": RUNTIME_DOMAIN}
    if kind == "MultiHeadAttention":
        g.add(kind, queries, keys, values, unidirectional=causal, **how)
        return
    own = g.floats(2, batch, g.pick(count, 0), 16)
    past = g.floats(2, batch, 1, length, 16)
    lengths = np.full(batch, length - 1, "i"), np.int32(length)
    how |= {"kv_num_heads": 1, "local_window_size": g.pick(-1, 1, 2), "results": 3}
    g.add(kind, queries, *own, *past, *lengths, **how)


@step
def fusion(g):
    x, shape = g.tensor(3)
    gains = g.floats(shape[-1])
    kind, *operands = g.pick(
        ("BiasGelu", gains),
        ("FastGelu", gains),
        ("QuickGelu",),
        ("FusedMatMul", g.floats(shape[-1], 3)),
        ("SkipLayerNormalization", g.floats(*shape), gains, gains),
        ("SkipSimplifiedLayerNormalization", g.floats(*shape), gains),
    )
    g.add(kind, x, *operands, domain=RUNTIME_DOMAIN)


@step
def control_flow(g):
    x, shape = g.tensor()
    scope = f"inner{len(g.nodes)}"

    def body(name, operand, inputs=(), first=()):
        kind = g.pick("Tanh", "Sigmoid", "Neg")
        nodes = [
            *first,
            helper.make_node("Add", [operand, g.name_of(g.like(shape))], [f"{name}_sum"]),
            helper.make_node(kind, [f"{name}_sum"], [name]),
        ]
        outputs = [declared(node.output[0], np.array(True)) for node in first]
        return helper.make_graph(nodes, name, inputs, [*outputs, declared(name, g.values[x])])

    if g.pick(True, False):
        test = g.input(np.array(g.pick(True, False)))
        g.add("If", test, then_branch=body(scope + "a", x), else_branch=body(scope + "b", x))
        return
    carried = {"count": np.array(0), "go": np.array(True), "state": g.values[x]}
    inputs = [declared(scope + name, value) for name, value in carried.items()]
    goes_on = helper.make_node("Identity", [scope + "go"], [scope + "on"])
    g.add("Loop", 3, True, x, body=body(scope, scope + "state", inputs, [goes_on]))


def hazard(g):
    """Sound in FP32, and past one end of FP16's range."""
    x, shape = g.tensor()
    if not 1e-2 < np.abs(g.values[x]).max() < 1e3:
        raise Unfit
    size = g.pick(400.0, 1e-5)
    scaled = g.add("Mul", positive(g, x), size)
    root = g.add(
        "Sqrt", g.pick(lambda: g.add("Mul", scaled, scaled), lambda: g.add("Pow", scaled, 2.0))()
    )
    g.add("Sub", g.add("Div", root, size), g.floats(shape[-1]))


def random_graph(seed):
    g = Graph(seed)
    steps = g.between(3, 12)
    hazard_at = g.between(0, 2 * steps)
    for index in range(steps):
        g.attempt(hazard if index == hazard_at else g.pick(*STEPS))
    while not g.nodes:
        g.attempt(activation)
    return g
