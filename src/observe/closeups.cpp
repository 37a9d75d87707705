#include "observe/closeups.h"

#include <cmath>

#include "observe/range_evidence.h"
#include "tensor/large/deferred.h"

namespace opdiff {
namespace {

// Unlike the root mean square, the geometric mean is not carried off by a mask's constant.
double typical_size(const Array& array) {
  const int64_t size = array.size();
  const int64_t stride = size / 65'521 * 2 + 1;
  double logarithms = 0;
  double count = 0;
  for (int64_t at = 0; at < size; at += stride) {
    const auto x = array.at<double>(at);
    if (x == 0 || !std::isfinite(x)) continue;
    logarithms += std::log2(std::abs(x));
    ++count;
  }
  return count == 0 ? 1 : std::exp2(logarithms / count);
}

// An element under `floor` is held to the error that one of that size may have.
Wrongness relative_wrongness(double tolerance, double floor) {
  return [=](int64_t, double right, double got) {
    if (right == got || (std::isnan(right) && std::isnan(got))) return 0.0;
    if (!std::isfinite(right) || !std::isfinite(got)) return infinite_drift;
    return std::abs(got - right) / std::max(std::abs(right), floor) / tolerance;
  };
}

}  // namespace

ErrorRule error_rule_for(Cause cause, const Array& reference, double tolerance) {
  if (!is_float(reference.dtype)) {
    return {{fact::Wrong::If::different},
            [](int64_t, double right, double got) { return 2 * std::abs(got - right); }};
  }
  if (cause == Cause::invalid) {
    return {{fact::Wrong::If::nan},
            [](int64_t, double right, double) { return std::isnan(right) ? infinite_drift : 0; }};
  }
  if (cause == Cause::overflow) {
    return {{fact::Wrong::If::not_finite}, [](int64_t, double right, double got) {
              const bool same = right == got || (std::isnan(right) && std::isnan(got));
              return same || std::isfinite(got) ? 0 : infinite_drift;
            }};
  }

  if (cause == Cause::underflow)
    return {{fact::Wrong::If::off, tolerance}, relative_wrongness(tolerance, 0)};
  return {{fact::Wrong::If::off_and_not_small, tolerance},
          relative_wrongness(tolerance, typical_size(reference))};
}

std::vector<Closeup> closeups_of(const RunContext& context, NodeId id, Cause cause,
                                 const Ints& iterations, const OpResult* on_reference,
                                 const OpResult& on_target) {
  const Node& node = context.node(id);
  const auto look_at = [&](ValueId value, const Tensor& right, const Tensor& got) {
    const Array reference = right.download();
    const Array target = download_as_stored(got);
    const auto build_as = [&](Cause kind) {
      return build_closeup(*context.threads, reference, target,
                           error_rule_for(kind, reference, context.tolerance));
    };
    Closeup closeup = build_as(cause);
    // What overflows inside an op may leave its result finite and wrong.
    if (closeup.wrong == 0 && cause == Cause::overflow) closeup = build_as(Cause::rounding);
    closeup.tensor = context.graph().values[value].name;
    closeup.iterations = iterations;
    if (is_float(reference.dtype)) closeup.format = context.target.numerics(id).label;
    return closeup;
  };
  std::vector<Closeup> closeups;
  const Clipping* clipping = telling_clipping(on_target, cause, Underflows::any);
  if (clipping != nullptr && clipping->is_input) {
    closeups.push_back(look_at(node.inputs[clipping->index], clipping->before(),
                               on_target.inputs[clipping->index]));
    closeups.back().is_input = true;
    closeups.back().format = clipping->format;
  }
  std::optional<Closeup> most_wrong;
  const size_t results =
      on_reference ? std::min(on_reference->outputs.size(), on_target.outputs.size()) : 0;
  for (size_t index = 0; index < results; ++index) {
    const Tensor& right = on_reference->outputs[index];
    const Tensor& got = on_target.outputs[index];
    if (!right || !got || right.list() || is_hole(context, node.outputs[index])) continue;
    Closeup closeup = look_at(node.outputs[index], right, got);
    if (!most_wrong || closeup.wrong > most_wrong->wrong) most_wrong = std::move(closeup);
  }
  if (most_wrong) closeups.push_back(std::move(*most_wrong));
  return closeups;
}

}  // namespace opdiff
