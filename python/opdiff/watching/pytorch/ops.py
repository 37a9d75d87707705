"""What watching needs to know of each of PyTorch's ops, worked out once an op."""

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from opdiff.watching.engine import engine


def _table(enumeration: Any, **names: str) -> dict[str, Any]:
    return {op: getattr(enumeration, key) for key, ops in names.items() for op in ops.split()}


_KINDS = _table(
    engine.OpKind,
    movement="""_to_copy clone copy cat stack repeat flip roll index index_select gather embedding
        index_copy index_put _index_put_impl scatter masked_scatter masked_select slice_scatter
        select_scatter slice_backward select_backward where tril triu constant_pad_nd
        lift_fresh_copy""",
    fill="fill zero full full_like new_full scalar_tensor masked_fill index_fill",
    clamp="clamp clamp_min clamp_max maximum minimum hardtanh",
    equality="eq ne equal isnan isinf isposinf isneginf",
    sum="add sub rsub lerp",
    product="mul addcmul",
    division="div addcdiv reciprocal",
    power="pow",
    root="sqrt rsqrt",
    exponential="exp exp2 expm1 cosh sinh",
    logarithm="log log2 log10 log1p xlogy logit",
    probability="_softmax _safe_softmax sigmoid",
    matrix_product="mm bmm addmm baddbmm mv addmv dot convolution convolution_backward",
    reduction="sum mean prod cumsum cumprod var std var_mean std_mean norm linalg_vector_norm",
    normalisation="""native_layer_norm native_group_norm native_batch_norm cudnn_batch_norm
        _native_batch_norm_legit _batch_norm_with_update _fused_rms_norm""",
    loss="""nll_loss_forward nll_loss2d_forward mse_loss smooth_l1_loss huber_loss _ctc_loss
        binary_cross_entropy binary_cross_entropy_with_logits soft_margin_loss multi_margin_loss""",
)

_FORMULAS = _table(
    engine.Formula,
    same="_to_copy clone",
    bounded="relu silu gelu tanh sigmoid hardtanh hardswish neg abs threshold_backward",
    sum="add",
    difference="sub",
    product="mul",
    quotient="div",
    blend="lerp",
    plus_product="addcmul",
    plus_quotient="addcdiv",
    adaptive_update="_fused_adam _fused_adamw _fused_adagrad _fused_sgd",
)

_ALLOCATIONS = {
    *("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
}
# In place, these do not read the tensor that they write.
_OVERWRITES = {
    *("copy", "fill", "zero", "normal", "uniform", "bernoulli", "random", "exponential"),
    *("geometric", "cauchy", "log_normal"),
}
BATCH_NORMS = {"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"}


class Role(enum.Enum):
    VIEW = enum.auto()
    COMPOSITE = enum.auto()
    ALLOCATION = enum.auto()
    ADOPTION = enum.auto()  # takes over memory that something else has filled
    COMPUTATION = enum.auto()
    COLLECTIVE = enum.auto()
    NUMBER = enum.auto()
    UNSCALE = enum.auto()
    UPDATE_SCALE = enum.auto()


_ROLES = {
    **dict.fromkeys(_ALLOCATIONS, Role.ALLOCATION),
    **dict.fromkeys(("_unsafe_view", "record_stream", "resize", "resize_as"), Role.VIEW),
    **dict.fromkeys(("unsafe_split", "unsafe_split_with_sizes", "_nested_get_values"), Role.VIEW),
    **dict.fromkeys(("lift_fresh", "set"), Role.ADOPTION),
    "_local_scalar_dense": Role.NUMBER,
    "_amp_foreach_non_finite_check_and_unscale": Role.UNSCALE,
    "_amp_update_scale": Role.UPDATE_SCALE,
}


class Argument(NamedTuple):
    position: int
    name: str
    is_read: bool
    is_written: bool


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    func: Any
    name: str  # "aten.mul_.Tensor"
    type: str  # "mul_"
    stem: str  # "mul"
    role: Role
    kind: Any
    names: tuple[str, ...]  # of all arguments
    tensor_arguments: tuple[Argument, ...]
    formula: Any = None
    is_foreign: bool = False  # not PyTorch's own, so a second call could have effects
    is_random: bool = False
    is_pointwise: bool = False
    takes_lists: bool = False  # does the same to each item of its lists
    has_scratch: bool = False  # its later results are for its backward op, and hold anything


def _is_composite(func: Any) -> bool:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    name = func.name()
    return bool(
        torch._C._dispatch_has_kernel(name)
        and has_kernel(name, "CompositeImplicitAutograd")
        and not any(has_kernel(name, key) for key in ("CPU", "CUDA", "CompositeExplicitAutograd"))
    )


def _role_of(func: Any, stem: str) -> Role:
    if "c10d" in func.namespace:
        return Role.VIEW if stem in ("wait_tensor", "_wrap_tensor_autograd") else Role.COLLECTIVE
    if _is_composite(func):
        return Role.COMPOSITE
    if func.namespace == "aten" and stem in _ROLES:
        return _ROLES[stem]
    is_view = func.is_view or torch.Tag.inplace_view in func.tags
    return Role.VIEW if is_view or func.namespace in ("prim", "profiler") else Role.COMPUTATION


def _argument(func: Any, stem: str, position: int) -> Argument:
    argument = func._schema.arguments[position]
    is_written = argument.alias_info is not None and argument.alias_info.is_write
    if func.namespace == "c10d":
        is_written = not argument.name.startswith("input") and stem != "send"
        return Argument(position, argument.name, not argument.name.startswith("output"), is_written)
    is_model = stem.endswith("_like") or stem.startswith("new_")
    is_unread = argument.is_out or (
        position == 0 and (is_model or (is_written and stem in _OVERWRITES))
    )
    is_statistic = stem in BATCH_NORMS and argument.name.startswith("running_")
    return Argument(position, argument.name, not is_unread, is_written or is_statistic)


def kernel_op(name: str, names: tuple[str, ...], are_written: bool) -> Op:
    """Code of which only the operands and the results can be seen."""
    arguments = tuple(Argument(at, each, True, are_written) for at, each in enumerate(names))
    role, kind = Role.COMPUTATION, engine.OpKind.kernel
    return Op(None, name, name, name, role, kind, names, arguments, is_foreign=True)


def describe(func: Any) -> Op:
    if not isinstance(func, torch._ops.OpOverload):
        return kernel_op(func.name(), tuple(f"operand {at}" for at in range(16)), False)
    schema = func._schema
    type_ = schema.name.partition("::")[2]
    stem = type_.removeprefix("_foreach_").removesuffix("_")
    role = _role_of(func, stem)
    is_foreign = func.namespace not in ("aten", "prims", "mkldnn", "quantized")
    kind = engine.OpKind.kernel if is_foreign else _KINDS.get(stem, engine.OpKind.other)
    formula = None if is_foreign else _FORMULAS.get(stem)
    takes_lists = type_.startswith("_foreach_") or formula is engine.Formula.adaptive_update
    is_pointwise = torch.Tag.pointwise in func.tags or stem in ("_to_copy", "copy", "lerp")
    return Op(
        func,
        str(func),
        type_,
        stem,
        role,
        engine.OpKind.collective if role is Role.COLLECTIVE else kind,
        tuple(argument.name for argument in schema.arguments),
        tuple(
            _argument(func, stem, position)
            for position, argument in enumerate(schema.arguments)
            if "Tensor" in str(argument.type)
        ),
        formula,
        is_foreign,
        is_random=torch.Tag.nondeterministic_seeded in func.tags,
        is_pointwise=is_pointwise or (takes_lists and stem not in ("norm", "max", "powsum")),
        takes_lists=takes_lists,
        has_scratch=("attention" in stem or "ctc_loss" in stem) and "backward" not in stem,
    )
