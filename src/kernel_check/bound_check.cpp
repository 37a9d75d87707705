#include "kernel_check/bound_check.h"

#include <algorithm>
#include <cmath>

#include "kernel_check/error_pattern.h"
#include "observe/closeups.h"
#include "tensor/primitives.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

// An FP32 product is off by about 1e-7 in norm, and a TF32 one by about 3e-4.
constexpr double suspicious_error = 2e-5;
// Among this many errors of a sound kernel, the two largest are near each other.
constexpr int64_t crowd = 64;
constexpr double lone_factor = 16;

auto with_operands(Format operands) {
  return [operands](OpNumerics numerics) {
    numerics.arithmetic.operands = operands;
    return numerics;
  };
}

OpNumerics with_short_accumulator(OpNumerics numerics) {
  numerics.arithmetic.accumulator = Format::fp16;
  return numerics;
}

// For the bounding backend: each step of a 16-bit op may be rounded to the op's own format.
OpNumerics with_narrow_steps(OpNumerics numerics) {
  const Format own = numerics.label.value_or(Format::fp32);
  if (own < Format::tf32) numerics.arithmetic.inner_format = own;
  return numerics;
}

Closeup closeup_of(const RunContext& context, const BoundedResult& bounded) {
  Wrongness wrongness;
  visit_arithmetic(bounded.expected.dtype, [&]<class T>(T) {
    wrongness = [&](int64_t at, double, double) {
      return error_over_bound(bounded.got.at<T>(at), bounded.expected.at<T>(at),
                              bounded.radii.at<T>(at));
    };
  });
  return build_closeup(*context.threads, bounded.expected, bounded.got,
                       {{fact::Wrong::If::outside_bound}, wrongness});
}

class Checker {
 public:
  Checker(const RunContext& context, const KernelCall& call)
      : context_(&context), bounds_(context.bounds), call_(&call) {}

  BoundCheck check() {
    BoundCheck check;
    int64_t bounded_less_unbounded = 0;
    for (size_t index = 0; index < call_->got.size(); ++index) {
      if (!call_->got[index] || !call_->expected[index]) continue;
      BoundedResult bounded = bounded_by(call_->expected[index], index);
      BoundErrors errors = measure_errors(*context_->threads, bounded);
      if (errors.ratio > 1 && call_->narrowest < Format::tf32)
        allow_narrow_steps(index, bounded, errors, check);
      if (const auto excused = errors.ratio > 1 ? errors_with_own_sums(index) : std::nullopt) {
        const fact::LowerPrecision own_sums{bounds_->format_of_steps(), true};
        check.warning = find_error_pattern(bounded, errors, false, own_sums);
        check.output = index;
        errors.ratio = excused->ratio;
      }
      check.width = std::max(check.width, errors.relative_radius);
      bounded_less_unbounded += errors.size - 2 * errors.unbounded;
      check.too_wide = bounded_less_unbounded < 0;
      if (worst_ && errors.ratio <= errors_.ratio) continue;
      worst_ = index;
      errors_ = errors;
      bounded_ = std::move(bounded);
    }
    check.ratio = errors_.ratio;
    if (!worst_) return check;
    if (errors_.ratio <= 1) {
      if (!check.warning) check.warning = warning();
      return check;
    }
    return with_violation(std::move(check), *worst_);
  }

 private:
  BoundCheck with_violation(BoundCheck check, size_t output) {
    check.output = output;
    Closeup& closeup = check.closeups.emplace_back(closeup_of(*context_, bounded_));
    closeup.tensor = context_->graph().values[call_->last->outputs[output]].name;
    if (is_float(bounded_.got.dtype)) closeup.format = call_->stated.label;
    if (std::optional<fact::WrongGradient> wrong = call_->last->if_wrong) {
      wrong->drift = errors_.nan > 0 ? infinite_drift : errors_.relative_error;
      wrong->worst = {unravel(errors_.worst, errors_.shape), errors_.expected, errors_.got};
      check.violation = *wrong;
      check.cause = Cause::wrong_gradient;
      return check;
    }
    if (const auto permutation = check.too_wide ? std::nullopt : find_permutation(bounded_)) {
      check.violation = *permutation;
      check.cause = Cause::layout;
      return check;
    }
    const bool of_matrices =
        call_->last->is_one_of({OpKind::matmul, OpKind::compound_matmul, OpKind::einsum});
    const std::optional<fact::LowerPrecision> fits = lower_precision();
    const fact::Evidence pattern = find_error_pattern(bounded_, errors_, of_matrices, fits);
    if (fits && fits->is_accumulator && is_only_short_accumulator()) {
      check.warning = pattern;
      return check;
    }
    check.violation = pattern;
    check.unrelated = !fits && errors_.nan == 0 &&
                      (errors_.outside == 0 ||
                       (2 * errors_.outside > errors_.size && errors_.relative_error > 0.1));
    return check;
  }

  const Tensor& got() const { return call_->got[worst_.value_or(0)]; }

  BoundedResult bounded_by(const Tensor& expected, size_t output) const {
    BoundedResult bounded = bound_result(*bounds_, expected, call_->got[output]);
    // Each of its steps may flush to zero.
    if (bounds_->format_of_steps() == Format::fp16)
      bounded.negligible = 64 * traits(Format::fp16).smallest_normal();
    return bounded;
  }

  // The wider bound comes second, because a result that is inside the narrow one is judged even
  // where the wide one would allow anything.
  void allow_narrow_steps(size_t output, BoundedResult& bounded, BoundErrors& errors,
                          BoundCheck& check) const {
    const Tensor expected = call_->again(*bounds_, with_narrow_steps)[output];
    if (!expected) return;
    BoundedResult wide = bounded_by(expected, output);
    const BoundErrors excused = measure_errors(*context_->threads, wide);
    if (excused.ratio > 1) return;
    // Where a step may overflow, a result that is far off is inside too.
    const bool is_far_off =
        errors.nan > 0 || errors.relative_error > 16 * traits(call_->narrowest).unit_roundoff();
    if (is_far_off && excused.unbounded > errors.unbounded)
      check.warning = find_error_pattern(bounded, errors, false, std::nullopt);
    bounded = std::move(wide);
    errors = excused;
  }

  Tensor again(Backend& backend, const std::function<OpNumerics(OpNumerics)>& lowered) const {
    return call_->again(backend, lowered)[worst_.value_or(0)];
  }

  // `lenient` allows for a kernel that truncates its operands.
  BoundErrors errors_as(const std::function<OpNumerics(OpNumerics)>& lowered, bool lenient) const {
    const bool before = bounds_->rounding_is_optional();
    bounds_->make_rounding_optional(lenient);
    const Tensor expected = again(*bounds_, lowered);
    bounds_->make_rounding_optional(before);
    return errors_against_bound(*context_->threads, *bounds_, expected, got());
  }

  // Of a kernel that is known to keep its sums in 16 bits, if that explains this result.
  std::optional<BoundErrors> errors_with_own_sums(size_t output) const {
    const Format own = bounds_->format_of_steps();
    const Format wide = bounds_->format_of_sums();
    if (call_->last->inner_rounding != InnerRounding::steps_and_sums || own == wide) return {};
    bounds_->set_working_formats(own, own);
    const Tensor expected = call_->again(*bounds_, std::identity())[output];
    bounds_->set_working_formats(own, wide);
    if (!expected) return {};
    const BoundErrors errors =
        errors_against_bound(*context_->threads, *bounds_, expected, call_->got[output]);
    return errors.ratio <= 1 ? std::optional(errors) : std::nullopt;
  }

  bool has_fp32_products() const { return call_->multiplies && is_fp32(); }
  bool is_fp32() const { return call_->stated.label == Format::fp32; }

  // A lower precision than stated, under which it would be inside. That disturbs most elements,
  // which a fault in a few of them does not, though it would fit too. A ReLU hides half.
  std::optional<fact::LowerPrecision> lower_precision() const {
    if (errors_.nan > 0 || 4 * errors_.disturbed < errors_.size) return {};
    constexpr fact::LowerPrecision short_sums{Format::fp16, true};
    // In a short sum TF32 would fit too, but it leaves the result all of FP32's digits.
    const bool halved = has_fp16_digits();
    if (halved && fits_short_accumulator()) return short_sums;
    for (const Format operands : {Format::tf32, Format::bf16}) {
      if (!has_fp32_products()) break;
      // An error that the format could cause must also be about its size.
      const double typical = 16 * traits(operands).unit_roundoff();
      if (errors_as(with_operands(operands), false).ratio <= 1 ||
          (errors_.relative_error < typical &&
           errors_as(with_operands(operands), true).ratio <= 1)) {
        return fact::LowerPrecision{operands, false};
      }
    }
    return !halved && fits_short_accumulator() ? std::optional(short_sums) : std::nullopt;
  }

  bool has_fp16_digits() const {
    const Rounder<double> round({Format::fp16, false, false});
    for (int64_t at = 0; at < errors_.size; ++at) {
      const auto x = bounded_.got.at<double>(at);
      if (round(x) != x) return false;
    }
    return true;
  }

  // That bound is so wide that the error must also be no worse than the emulation's.
  bool fits_short_accumulator() const {
    if (!call_->multiplies && !call_->sums) return false;
    if (errors_as(with_short_accumulator, bounds_->rounding_is_optional()).ratio > 1) return false;
    const Array emulated = again(*context_->emulation, with_short_accumulator).download();
    const double error = compare(*context_->threads, bounded_.expected, emulated).drift;
    return errors_.relative_error <= 10 * error;
  }

  // A 16-bit kernel that only keeps its sums in 16 bits errs all over, and about as much as the
  // emulation of one. Term by term it errs three times as much, and in a long sum more.
  bool is_only_short_accumulator() const {
    if (call_->narrowest >= Format::tf32 || errors_.ratio > 4 * errors_.runner_up) return false;
    const double factor = call_->terms > 1024 ? 10 : 4;
    const Array emulated = again(*context_->emulation, with_short_accumulator).download();
    const double drift = compare(*context_->threads, bounded_.expected, emulated).drift;
    return std::isfinite(drift) && errors_.relative_error <= factor * drift &&
           changes_between(bounded_.expected, bounded_.got).largest <=
               factor * changes_between(bounded_.expected, emulated).largest;
  }

  // The bound is the worst case, linear in the terms, and can hide what these tests see.
  std::optional<fact::Warning> warning() const {
    if (has_fp32_products() && errors_.relative_error > suspicious_error) {
      const double as_tf32 = errors_as(with_operands(Format::tf32), false).relative_error;
      if (as_tf32 < errors_.relative_error / 10) {
        return fact::UnaskedTf32{errors_.relative_error, as_tf32};
      }
    }
    const double error = std::abs(errors_.got - errors_.expected);
    const double unit = traits(call_->stated.label.value_or(Format::fp32)).unit_roundoff();
    if (!(error > 4 * unit * std::abs(errors_.expected))) return {};
    const Element worst{unravel(errors_.worst, errors_.shape), errors_.expected, errors_.got};
    if (errors_.inexact > crowd && errors_.ratio > lone_factor * errors_.runner_up) {
      return fact::LoneError{worst, errors_.ratio / errors_.runner_up};
    }
    const double usual = 1 / std::sqrt(static_cast<double>(call_->terms));
    // Several results, as a convolution's gradients are, may be sums of different lengths.
    const auto results = std::ranges::count_if(call_->got, [](const Tensor& x) { return !!x; });
    if (!has_fp32_products() || results > 1 || errors_.ratio <= usual) return {};
    return fact::UnusualError{worst, errors_.ratio / usual, call_->terms};
  }

  const RunContext* context_;
  BoundingBackend* bounds_;
  const KernelCall* call_;
  std::optional<size_t> worst_;  // output
  BoundedResult bounded_;
  BoundErrors errors_;
};

}  // namespace

void prepare_bounds(const RunContext& context, NodeId id) {
  const bool doubles = !context.target.numerics(id).storage &&
                       declared_format(context.graph(), context.node(id)) == Format::fp64;
  const Format wide = doubles ? Format::fp64 : Format::fp32;
  const Node& node = context.node(id);
  Format own = context.target.numerics(id).label.value_or(wide);
  // PyTorch sums the FP32 gradients of a norm's weights in the type of its input.
  if (!context.target.numerics(id).storage && node.role == Role::sum &&
      node.is_one_of({OpKind::layer_norm, OpKind::group_norm}))
    own = std::min(own, format_of(context.graph().values[node.inputs[0]].dtype));
  const bool rounds_steps = own < Format::tf32 && node.inner_rounding != InnerRounding::none;
  context.bounds->set_working_formats(rounds_steps ? own : wide, wide);
}

BoundCheck check_bound(const RunContext& context, const KernelCall& call) {
  return Checker(context, call).check();
}

BoundCheck check_bound(const RunContext& context, const Interpreter& interpreter,
                       const OpResult& op_result) {
  const Node& node = context.node(interpreter.next());
  const OpNumerics stated = context.target.numerics(interpreter.next());
  // The op's own conversions are under test too, so it starts from what it was handed.
  const auto again = [&](Backend& backend, const std::function<OpNumerics(OpNumerics)>& lowered) {
    return evaluate_op(context.graph(), node, lowered(stated), backend, interpreter.inputs(backend))
        .outputs;
  };
  prepare_bounds(context, interpreter.next());
  context.bounds->take_notes();
  KernelCall call{&node,
                  stated,
                  multiplies(node.role),
                  node.role == Role::sum,
                  op_result.outputs,
                  again(*context.bounds, std::identity()),
                  0,
                  again,
                  stated.label.value_or(Format::fp32)};
  call.terms = context.bounds->take_notes().longest_sum;
  return check_bound(context, call);
}

}  // namespace opdiff
