#include "verdict/closeups.h"

#include <cmath>

#include "core/text.h"
#include "verdict/audit.h"
#include "verdict/range_evidence.h"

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

Standard standard_for(Cause cause, const Array& reference, double tolerance) {
  if (!is_float(reference.dtype)) {
    return {"differ", [](int64_t, double right, double got) { return 2 * std::abs(got - right); }};
  }
  if (cause == Cause::invalid) {
    return {"are NaN on the reference",
            [](int64_t, double right, double) { return std::isnan(right) ? infinite_drift : 0; }};
  }
  if (cause == Cause::overflow) {
    return {"are inf or NaN, unlike the reference's", [](int64_t, double right, double got) {
              const bool same = right == got || (std::isnan(right) && std::isnan(got));
              return same || std::isfinite(got) ? 0 : infinite_drift;
            }};
  }
  const std::string rule =
      fmt::format("are off by more than {}% of their size", number(100 * tolerance));
  if (cause == Cause::underflow) return {rule, relative_wrongness(tolerance, 0)};
  return {rule + ", or of the typical size if that is more",
          relative_wrongness(tolerance, typical_size(reference))};
}

std::vector<Closeup> closeups_of(const Experiment& experiment, NodeId id, Cause cause,
                                 const Ints& iterations, const Step* ours, const Step& theirs) {
  const Node& node = experiment.node(id);
  const auto look_at = [&](ValueId value, const Tensor& right, const Tensor& got) {
    const Array reference = right.download();
    const Array target = got.download();
    const auto tally_as = [&](Cause kind) {
      return tally(*experiment.threads, reference, target,
                   standard_for(kind, reference, experiment.tolerance));
    };
    Closeup closeup = tally_as(cause);
    // What overflows inside an op may leave its result finite and wrong.
    if (closeup.wrong == 0 && cause == Cause::overflow) closeup = tally_as(Cause::rounding);
    closeup.tensor = experiment.graph().values[value].name;
    closeup.iterations = iterations;
    if (is_float(reference.dtype)) closeup.format = experiment.target.precision(id).label;
    return closeup;
  };
  std::vector<Closeup> closeups;
  const Clipping* clipping = telling_clipping(theirs, cause, Underflows::any);
  if (clipping != nullptr && clipping->is_input) {
    closeups.push_back(
        look_at(node.inputs[clipping->index], clipping->before, theirs.inputs[clipping->index]));
    closeups.back().is_input = true;
    closeups.back().format = clipping->format;
  }
  std::optional<Closeup> most_wrong;
  const size_t results = ours ? std::min(ours->outputs.size(), theirs.outputs.size()) : 0;
  for (size_t index = 0; index < results; ++index) {
    const Tensor& right = ours->outputs[index];
    const Tensor& got = theirs.outputs[index];
    if (!right || !got || right.list() || is_hole(experiment, node.outputs[index])) continue;
    Closeup closeup = look_at(node.outputs[index], right, got);
    if (!most_wrong || closeup.wrong > most_wrong->wrong) most_wrong = std::move(closeup);
  }
  if (most_wrong) closeups.push_back(std::move(*most_wrong));
  return closeups;
}

Closeup closeup_of(const Experiment& experiment, const Evidence& evidence) {
  Wrongness wrongness;
  visit_arithmetic(evidence.expected.dtype, [&]<class T>(T) {
    wrongness = [&](int64_t at, double, double) {
      return error_over_bound(evidence.got.at<T>(at), evidence.expected.at<T>(at),
                              evidence.radii.at<T>(at));
    };
  });
  return tally(*experiment.threads, evidence.expected, evidence.got,
               {"are outside the rounding-error bound", wrongness});
}

}  // namespace opdiff
