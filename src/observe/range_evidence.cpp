#include "observe/range_evidence.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"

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

std::string sentence(std::string_view whose, const Shape& shape, const Extreme& lost,
                     std::string_view fate, Format format) {
  const int64_t size = element_count(shape);
  const std::string values = whose.empty() ? "results" : fmt::format("values of {}", whose);
  const std::string in_format = fmt::format("{} in {}", fate, uppercase(name_of(format)));
  if (size == 1) {
    return fmt::format("{} is {}, which becomes {}", whose.empty() ? "the result" : whose,
                       number(lost.value), in_format);
  }
  return fmt::format(
      "{} {} {} {}; the largest is {} at {}",
      lost.count == size ? fmt::format("all {}", size) : fmt::format("{} of {}", lost.count, size),
      values, lost.count == 1 ? "becomes" : "become", in_format, number(lost.value),
      to_string(unravel(lost.at, shape)));
}

std::string owner_of(const RunContext& context, NodeId id, const Clipping& clipping) {
  if (!clipping.is_input) return {};
  const Value& value = context.graph().values[context.node(id).inputs[clipping.index]];
  return fmt::format("{} \"{}\"", value.constant ? "constant" : "input", value.name);
}

template <class Lost>
std::string describe(const RunContext& context, NodeId id, const Clipping& clipping,
                     std::string_view fate, Lost is_lost) {
  const Array before = clipping.before.download();
  const Rounder<double> round({clipping.format});
  Extreme lost;
  const int64_t size = before.size();
  for (int64_t at = 0; at < size; ++at) {
    const auto x = before.at<double>(at);
    if (round(x) != x && is_lost(std::abs(round(x)))) lost.add(x, at);
  }
  return sentence(owner_of(context, id, clipping), before.shape, lost, fate, clipping.format);
}

std::string describe_underflow(const RunContext& context, NodeId id, const Clipping& clipping) {
  const double normal = traits(clipping.format).smallest_normal();
  if (clipping.loss.flushed > 0) {
    return describe(context, id, clipping, "0", [](double size) { return size == 0; });
  }
  return describe(context, id, clipping, "subnormal and coarse",
                  [&](double size) { return size < normal; });
}

// How much of a tensor an underflow took. A zero weighs more than a coarse value.
double severity(const Clipping& clipping) {
  const auto size = static_cast<double>(clipping.before.size());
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

RangeEvidence evidence_of_rounding(const RunContext& context, NodeId id, const OpResult& op_result,
                                   Underflows underflows) {
  RangeEvidence evidence;
  if (const Clipping* clipping = telling_clipping(op_result, Cause::overflow, underflows)) {
    evidence.overflow =
        describe(context, id, *clipping, "infinite", [](double size) { return std::isinf(size); });
  }
  if (const Clipping* clipping = telling_clipping(op_result, Cause::underflow, underflows))
    evidence.underflow = describe_underflow(context, id, *clipping);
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
    if (overflowed.count > 0 && evidence.overflow.empty()) {
      const bool fits = std::abs(overflowed.value) <= traits(format).largest;
      evidence.overflow =
          (fits ? "an intermediate value overflows, and so " : "") +
          sentence({}, got.shape, overflowed, fits ? "inf or NaN" : "infinite", format);
    }
    if (flushed.count > 0 && evidence.underflow.empty() &&
        (underflows == Underflows::any || !survivors)) {
      evidence.underflow = sentence({}, got.shape, flushed, "0", format);
    }
  }
}

}  // namespace opdiff
