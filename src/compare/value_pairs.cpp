#include "compare/value_pairs.h"

#include <algorithm>
#include <cmath>

#include "core/hash.h"
#include "tensor/primitives.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

constexpr double masks_from = -6e4;
constexpr double times_the_noise = 4;

Fingerprint fingerprint_of(ThreadPool& threads, const Array& x) {
  Fingerprint print{x.size(), summarise(threads, x)};
  print.values.min = print.values.max;
  double sum = 0;
  double sizes = 0;
  double squares = 0;
  for (const double value : std::span(reinterpret_cast<const double*>(x.data.get()), x.size())) {
    if (!std::isfinite(value) || value <= masks_from) continue;
    print.values.min = std::min(print.values.min, value);
    sum += value;
    sizes += std::abs(value);
    squares += value * value;
  }
  const auto count = static_cast<double>(x.size());
  print.values.mean = sum / count;
  print.mean_size = sizes / count;
  print.root_mean_square = std::sqrt(squares / count);
  return print;
}

// The same program with its data one rounding off. Whole numbers stay, since they may be sizes or
// positions. In FP32 both sides have the very same matrices, and a copy would cost their memory.
Program jittered(const Program& program, Format format) {
  const Graph& graph = program.graph();
  const double unit = traits(format).unit_roundoff();
  Program moved = program;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Array* given = program.given(id);
    if (given == nullptr || !is_float(given->dtype) || given->size() < 2) continue;
    const bool is_matrix = std::ranges::max(given->shape) < given->size();
    if (is_matrix && format >= Format::fp32 && !program.feeds().contains(id)) continue;
    moved.feed(id, generate_array(DType::f64, given->shape, [&](int64_t at) {
                 const auto x = given->at<double>(at);
                 return x == std::floor(x) ? x : x * ((mix(id, at) & 1) == 0 ? 1 + unit : 1 - unit);
               }));
  }
  return moved;
}

}  // namespace

double distance_between(const Fingerprint& a, const Fingerprint& b) {
  if (a.size != b.size || a.values.nan != b.values.nan) return infinite_drift;
  const auto share = [](double x, double y, double scale) {
    return x == y ? 0 : std::abs(x - y) / scale;
  };
  const double typical = std::max(a.root_mean_square, b.root_mean_square);
  const double largest = std::max(a.values.magnitude(), b.values.magnitude());
  return std::max(
      {share(a.values.mean, b.values.mean, typical), share(a.mean_size, b.mean_size, typical),
       share(a.root_mean_square, b.root_mean_square, typical),
       share(a.values.min, b.values.min, largest), share(a.values.max, b.values.max, largest)});
}

Fingerprints take_fingerprints(const RunContext& context, const Program& program) {
  Fingerprints prints;
  Interpreter interpreter(program);
  const auto visit = [&](const OpResult& op_result) {
    const ValueIds& outputs = program.graph().nodes[interpreter.next()].outputs;
    for (size_t index = 0; index < op_result.outputs.size(); ++index) {
      const Tensor& x = op_result.outputs[index];
      if (!x || x.list() || x.size() == 0 || !is_float(x.dtype())) continue;
      prints.of_results[outputs[index]] = fingerprint_of(*context.threads, on_host(x));
      prints.shapes[outputs[index]] = x.shape();
    }
  };
  require_sound(drive(*context.monitor, interpreter, context.reference, {.visit = visit}));
  for (const ValueId id : program.outputs()) {
    const Tensor x = interpreter.value(id, *context.reference.backend);
    prints.outputs.push_back(x && !x.list() ? std::optional(on_host(x)) : std::nullopt);
  }
  return prints;
}

ValuePairs pair_by_value(const RunContext& context, const Program& original, Format constants,
                         double negligible) {
  ValuePairs found{take_fingerprints(context, *context.program),
                   take_fingerprints(context, original)};
  const Fingerprints moved = take_fingerprints(context, jittered(original, constants));
  // Numbers inside an op, such as an epsilon, are rounded too.
  const double least = std::max(times_the_noise * traits(constants).unit_roundoff(), negligible);
  const auto tolerance_for = [&](double noise) {
    return least + (std::isfinite(noise) ? times_the_noise * noise : 0);
  };
  for (size_t at = 0; at < moved.outputs.size(); ++at) {
    const std::optional<Array>& exact = found.original.outputs[at];
    const std::optional<Array>& off = moved.outputs[at];
    found.tolerances.push_back(
        tolerance_for(exact && off ? compare(*context.threads, *exact, *off).drift : 0));
  }

  // The moments of a tensor move less than its elements, so its own noise is only a lower limit.
  std::multimap<std::pair<int64_t, double>, std::pair<ValueId, double>> candidates;
  double widest = 0;
  for (const auto& [id, print] : found.original.of_results) {
    const auto other = moved.of_results.find(id);
    const double noise =
        other == moved.of_results.end() ? 0 : distance_between(print, other->second);
    candidates.insert({{print.size, print.root_mean_square}, {id, tolerance_for(noise)}});
    widest = std::clamp(tolerance_for(noise), widest, 0.5);
  }
  for (const auto& [id, print] : found.model.of_results) {
    const auto first = candidates.lower_bound({print.size, print.root_mean_square * (1 - widest)});
    const auto last = candidates.upper_bound({print.size, print.root_mean_square / (1 - widest)});
    double nearest = infinite_drift;
    for (auto entry = first; entry != last && print.is_telling(); ++entry) {
      const auto [candidate, tolerance] = entry->second;
      const double distance = distance_between(print, found.original.of_results.at(candidate));
      if (distance > tolerance || distance >= nearest) continue;
      nearest = distance;
      found.pairs[id] = candidate;
    }
  }
  return found;
}

}  // namespace opdiff
