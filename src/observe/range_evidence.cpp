#include "observe/range_evidence.h"
#include "exec/range_guard.h"

#include <algorithm>
#include <cmath>

namespace opdiff {
namespace {

// The largest in size of some elements of a tensor.
struct Extreme {
  int64_t count = 0;
  double value = 0;
  int64_t at = 0;

  void add(double x, int64_t index) {
    if (count++ > 0 && std::abs(x) <= std::abs(value)) return;
    value = x;
    at = index;
  }
};

using LossFate = fact::LostValues::Fate;

fact::LostValues lost_results(const Shape& shape, const Extreme& lost, LossFate fate,
                              Format format) {
  return {fate,       format,     fact::TensorRole::result, "", shape,
          lost.count, lost.value, unravel(lost.at, shape)};
}

template <class Lost>
fact::LostValues lost_values(const RunContext& context, NodeId id, const Clipping& clipping,
                             LossFate fate, Lost is_lost) {
  const Array before = clipping.before().download();
  const Rounder<double> round({clipping.format});
  Extreme lost;
  const int64_t size = before.size();
  for (int64_t at = 0; at < size; ++at) {
    const auto x = before.at<double>(at);
    if (round(x) != x && is_lost(std::abs(round(x)))) lost.add(x, at);
  }
  fact::LostValues values = lost_results(before.shape, lost, fate, clipping.format);
  if (!clipping.is_input) return values;
  const Value& value = context.graph().values[context.node(id).inputs[clipping.index]];
  values.role = value.constant ? fact::TensorRole::constant : fact::TensorRole::input;
  values.tensor = value.name;
  return values;
}

fact::LostValues underflowed_values(const RunContext& context, NodeId id,
                                    const Clipping& clipping) {
  const double normal = traits(clipping.format).smallest_normal();
  if (clipping.loss.flushed > 0) {
    return lost_values(context, id, clipping, LossFate::zero,
                       [](double size) { return size == 0; });
  }
  return lost_values(context, id, clipping, LossFate::subnormal,
                     [&](double size) { return size < normal; });
}

// How much of a tensor an underflow took. A zero weighs more than a coarse value.
double severity(const Clipping& clipping) {
  const auto size = static_cast<double>(clipping.size);
  if (clipping.loss.wiped_out()) return 3;
  return (clipping.loss.flushed > 0 ? 1 : 0) +
         static_cast<double>(clipping.loss.underflowed()) / size;
}

struct Losses {
  Extreme overflowed;
  Extreme flushed;
  bool survivors = false;
};

Losses losses_of(const Array& wanted, const Array& got, double smallest_normal) {
  Losses losses;
  const int64_t size = got.size();
  for (int64_t at = 0; at < size; ++at) {
    const auto right = wanted.at<double>(at);
    const auto x = got.at<double>(at);
    if (std::isfinite(right) && !std::isfinite(x)) losses.overflowed.add(right, at);
    if (right != 0 && x == 0 && std::abs(right) < smallest_normal) losses.flushed.add(right, at);
    losses.survivors |= x != 0;
  }
  return losses;
}

}  // namespace

const Clipping* telling_clipping(const OpResult& op_result, Cause cause, Underflows underflows) {
  const Clipping* worst = nullptr;
  for (const Clipping& clipping : op_result.clippings) {
    if (cause == Cause::overflow && clipping.loss.overflowed > 0) return &clipping;
    const bool counts =
        underflows == Underflows::any ? clipping.loss.underflowed() > 0 : clipping.loss.wiped_out();
    if (counts && (worst == nullptr || severity(clipping) > severity(*worst))) worst = &clipping;
  }
  return cause == Cause::underflow ? worst : nullptr;
}

std::optional<fact::LostValues> cut_by_guard(const RunContext& context, NodeId id,
                                             const OpResult& op_result) {
  const std::optional<size_t> limited = limited_operand(context.graph(), context.node(id));
  if (!context.reference.lifts_guards || !limited || !op_result.outputs[0]) return std::nullopt;
  Backend& backend = *context.reference.backend;
  const Tensor result = widened(backend, op_result.outputs[0]);
  const Array lifted =
      with_guard_lifted(widened(backend, op_result.inputs[*limited]), result).download();
  const Array kept = result.download();
  if (lifted.data == kept.data) return std::nullopt;
  Extreme lost;
  const int64_t size = kept.size();
  for (int64_t at = 0; at < size; ++at) {
    if (std::abs(lifted.at<double>(at)) > std::abs(kept.at<double>(at)))
      lost.add(lifted.at<double>(at), at);
  }
  if (lost.count == 0) return std::nullopt;
  return lost_results(kept.shape, lost, LossFate::clamped, Format::fp16);
}

RangeEvidence evidence_of_rounding(const RunContext& context, NodeId id, const OpResult& op_result,
                                   Underflows underflows) {
  RangeEvidence evidence;
  if (const Clipping* clipping = telling_clipping(op_result, Cause::overflow, underflows)) {
    evidence.overflow = lost_values(context, id, *clipping, LossFate::infinite,
                                    [](double size) { return std::isinf(size); });
  }
  if (!evidence.overflow) evidence.overflow = cut_by_guard(context, id, op_result);
  if (const Clipping* clipping = telling_clipping(op_result, Cause::underflow, underflows))
    evidence.underflow = underflowed_values(context, id, *clipping);
  return evidence;
}

Tensors exact_results(const RunContext& context, NodeId id, const OpResult& op_result) {
  try {
    return evaluate_op(context.graph(), context.node(id), {}, *context.reference.backend,
                       op_result.inputs)
        .outputs;
  } catch (const OpError&) {
    return Tensors(op_result.outputs.size());
  }
}

void add_inner_evidence(const RunContext& context, NodeId id, const OpResult& op_result,
                        const Tensors& exact, Underflows underflows, RangeEvidence& evidence) {
  const Format format = context.target.numerics(id).label.value_or(Format::fp32);
  const double normal = traits(format).smallest_normal();
  for (size_t index = 0; index < exact.size(); ++index) {
    const Tensor& output = op_result.outputs[index];
    if (!exact[index] || !output || !is_float(output.dtype()) ||
        output.shape() != exact[index].shape())
      continue;
    const Array wanted = exact[index].download();
    const Array got = output.download();
    const auto [overflowed, flushed, survivors] = losses_of(wanted, got, normal);
    if (overflowed.count > 0 && !evidence.overflow) {
      const bool fits = std::abs(overflowed.value) <= traits(format).largest;
      evidence.overflow = lost_results(
          got.shape, overflowed, fits ? LossFate::overflowed_inside : LossFate::infinite, format);
    }
    if (flushed.count > 0 && !evidence.underflow && (underflows == Underflows::any || !survivors)) {
      evidence.underflow = lost_results(got.shape, flushed, LossFate::zero, format);
    }
  }
}

}  // namespace opdiff
