#include "observe/range_evidence.h"
#include "exec/large/tiling.h"
#include "exec/range_guard.h"
#include "tensor/large/deferred.h"
#include "tensor/large/double_reader.h"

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
  const FormatTraits& format = traits(clipping.format);
  const double normal = format.smallest_normal();
  DoubleReader values_before(before);
  for (int64_t at = 0; at < size; ++at) {
    const double x = values_before[at];
    if (std::abs(x) >= normal && std::abs(x) <= format.largest) continue;
    const double after = round(x);
    if (after != x && is_lost(std::abs(after))) lost.add(x, at);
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

// `first` is the place of their first element in the whole result.
void add_losses(const Array& wanted, const Array& got, int64_t first, double smallest_normal,
                Losses& losses) {
  const int64_t size = got.size();
  DoubleReader results(got);
  DoubleReader rights(wanted);
  for (int64_t at = 0; at < size; ++at) {
    const double x = results[at];
    losses.survivors |= x != 0;
    if (x != 0 && std::isfinite(x)) continue;
    const double right = rights[at];
    if (x != 0 && std::isfinite(right)) losses.overflowed.add(right, first + at);
    if (x == 0 && right != 0 && std::abs(right) < smallest_normal)
      losses.flushed.add(right, first + at);
  }
}

// For each result, against the op in FP64 on the very inputs that the target computed with.
std::vector<Losses> inner_losses(const RunContext& context, NodeId id, const OpResult& op_result,
                                 double smallest_normal) {
  std::vector<Losses> losses(op_result.outputs.size());
  const auto examine = [&](const Tensors& inputs, const Tensors& outputs, int64_t first) {
    const Tensors exact =
        evaluate_op(context.graph(), context.node(id), {}, *context.reference.backend, inputs)
            .outputs;
    for (size_t index = 0; index < exact.size(); ++index) {
      const Tensor& got = outputs[index];
      if (exact[index] && got && is_float(got.dtype()) && got.shape() == exact[index].shape())
        add_losses(exact[index].download(), download_as_stored(got), first, smallest_normal,
                   losses[index]);
    }
  };
  const std::optional<Slabs> slabs = slabs_for(context.graph(), context.node(id), op_result.inputs);
  try {
    if (slabs && op_result.outputs[0] && op_result.outputs[0].shape() == slabs->shape) {
      slabs->for_each([&](const Slab& slab) {
        examine(slab.of(op_result.inputs), slab.of(op_result.outputs), slab.first);
      });
    } else {
      examine(op_result.inputs, op_result.outputs, 0);
    }
  } catch (const OpError&) {
    return {};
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

void add_inner_evidence(const RunContext& context, NodeId id, const OpResult& op_result,
                        Underflows underflows, RangeEvidence& evidence) {
  const Format format = context.target.numerics(id).label.value_or(Format::fp32);
  const double normal = traits(format).smallest_normal();
  const std::vector<Losses> losses = inner_losses(context, id, op_result, normal);
  for (size_t index = 0; index < losses.size(); ++index) {
    const Shape& shape = op_result.outputs[index].shape();
    const auto& [overflowed, flushed, survivors] = losses[index];
    if (overflowed.count > 0 && !evidence.overflow) {
      const bool fits = std::abs(overflowed.value) <= traits(format).largest;
      evidence.overflow = lost_results(
          shape, overflowed, fits ? LossFate::overflowed_inside : LossFate::infinite, format);
    }
    if (flushed.count > 0 && !evidence.underflow && (underflows == Underflows::any || !survivors)) {
      evidence.underflow = lost_results(shape, flushed, LossFate::zero, format);
    }
  }
}

}  // namespace opdiff
