#include "compare/measures/logits.h"

#include <fnmatch.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "compare/output_masks.h"
#include "core/text.h"
#include "tensor/primitives.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

// FP16 flushes a smaller probability to 0, whose logarithm would make any KL infinite.
constexpr double least_probability = 0x1p-24;

// A SavedModel's outputs also go by the keys of its signature.
std::vector<std::string> names_of_output(const Graph& graph, ValueId id) {
  std::vector<std::string> names{graph.values[id].name};
  for (const auto& [name, named] : graph.names) {
    if (named == id) names.push_back(name);
  }
  return names;
}

bool is_matched_by(const std::string& pattern, const std::string& name) {
  return pattern == name || pattern == name + ":0" ||
         fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         fnmatch((pattern + ":0").c_str(), name.c_str(), 0) == 0;
}

bool comes_from_softmax(const Graph& graph, ValueId id) {
  while (graph.values[id].producer != no_node) {
    const Node& node = graph.nodes[graph.values[id].producer];
    if (node.kind == OpKind::softmax) return true;
    if (!node.is_one_of({OpKind::identity, OpKind::cast}) || node.inputs.empty()) break;
    id = node.inputs[0];
  }
  return false;
}

struct ScoredRow {
  bool counts = false;
  double kl = 0;
  int64_t reference_choice = 0;
  int64_t target_choice = 0;
  bool has_changed = false;
};

void read_scores(const Array& array, int64_t row, std::vector<double>& scores) {
  const auto width = std::ssize(scores);
  if (array.dtype == DType::f64) {
    std::memcpy(scores.data(), array.data.get() + row * width * 8, width * 8);
  } else {
    for (int64_t at = 0; at < width; ++at) scores[at] = array.at<double>(row * width + at);
  }
}

// Empty where a softmax would give NaN.
std::optional<int64_t> choice_among(const std::vector<double>& scores) {
  if (std::ranges::any_of(scores, [](double x) { return std::isnan(x); })) return std::nullopt;
  const auto best = std::ranges::max_element(scores);
  return std::isfinite(*best) ? std::optional(best - scores.begin()) : std::nullopt;
}

ScoredRow score_row(std::vector<double>& reference, std::vector<double>& target) {
  for (size_t at = 0; at < reference.size(); ++at) {
    if (holds_mask(reference[at], target[at])) reference[at] = target[at] = -HUGE_VAL;
  }
  const std::optional<int64_t> right = choice_among(reference);
  if (!right) return {};
  const std::optional<int64_t> got = choice_among(target);
  if (!got) return {true, infinite_drift, *right, -1, true};
  double reference_sum = 0;
  double target_sum = 0;
  double weighted = 0;
  for (size_t at = 0; at < reference.size(); ++at) {
    const double p = reference[at] - reference[*right];
    const double q = target[at] - target[*got];
    const double weight = std::exp(p);
    reference_sum += weight;
    target_sum += std::exp(q);
    if (weight > 0) weighted += weight * (p - q);
  }
  const double kl = weighted / reference_sum + std::log(target_sum / reference_sum);
  return {true, std::max(kl, 0.0), *right, *got, reference[*got] != reference[*right]};
}

// The numbers of the rows that an output's mask lets count. A mask along the last axis hides none.
Ints counted_rows(const RunContext& context, ValueId id, const Tensor& output) {
  const int64_t width = output.shape().back();
  Ints all = iota(0, output.size() / width);
  if (!context.program->output_masks().contains(id)) return all;
  Shape shape = output.shape();
  shape.back() = 1;
  const Array& mask = *context.program->given(context.program->output_masks().at(id));
  const Tensor kept = where_counted({output.backend(), make_array(shape, all)}, mask);
  return kept ? kept.download().values<int64_t>() : all;
}

LogitsReport score_output(const RunContext& context, ValueId id, const Tensor& reference,
                          const Tensor& candidate) {
  const Ints rows = counted_rows(context, id, reference);
  const Array expected = on_host(reference);
  const Array got = on_host(candidate);
  const int64_t width = expected.shape.back();
  const bool are_probabilities = comes_from_softmax(context.graph(), id);
  std::vector<ScoredRow> scored(rows.size());
  context.threads->split(std::ssize(rows), 1 + 65536 / width, [&](int64_t begin, int64_t end) {
    std::array sides{std::vector<double>(width), std::vector<double>(width)};
    for (int64_t at = begin; at < end; ++at) {
      read_scores(expected, rows[at], sides[0]);
      read_scores(got, rows[at], sides[1]);
      for (std::vector<double>& side : sides) {
        if (!are_probabilities) break;
        for (double& x : side) x = std::log(std::max(x, least_probability));
      }
      scored[at] = score_row(sides[0], sides[1]);
    }
  });
  LogitsReport logits{.limits = context.logit_limits};
  const Shape positions(expected.shape.begin(), expected.shape.end() - 1);
  for (size_t at = 0; at < rows.size(); ++at) {
    const ScoredRow& row = scored[at];
    if (!row.counts) continue;
    if (logits.positions++ == 0 || row.kl > logits.worst.kl) {
      logits.worst = {unravel(rows[at], positions), row.kl, row.reference_choice,
                      row.target_choice};
    }
    logits.changed += row.has_changed ? 1 : 0;
    logits.kl += row.kl;
  }
  logits.kl /= static_cast<double>(std::max<int64_t>(logits.positions, 1));
  return logits;
}

}  // namespace

ValueIds logits_among(const Program& program, const std::vector<std::string>& patterns) {
  const Graph& graph = program.graph();
  ValueIds found;
  for (const ValueId id : program.outputs()) {
    if (!graph.holds_floats(id) || graph.values[id].is_sequence) continue;
    if (patterns.empty() && program.is_gradient(id)) continue;
    const auto is_wanted = [&](const std::string& name) {
      if (patterns.empty()) return lowercase(name).find("logit") != std::string::npos;
      return std::ranges::any_of(patterns, [&](const auto& x) { return is_matched_by(x, name); });
    };
    if (std::ranges::any_of(names_of_output(graph, id), is_wanted)) found.push_back(id);
  }
  return found;
}

void require_logits(const Program& program, const std::vector<std::string>& patterns,
                    const LogitLimits& limits) {
  std::vector<std::string> names;
  for (const ValueId id : program.outputs()) names.push_back(program.graph().values[id].name);
  for (const std::string& pattern : patterns) {
    if (logits_among(program, {pattern}).empty()) {
      throw InputError("--logits {} matches no output of floats; the outputs are {}", pattern,
                       listed(quoted_names(names)));
    }
  }
  if (limits.any() && logits_among(program, patterns).empty()) {
    throw InputError("{} needs logits, and no output is named so; choose among {} with --logits",
                     limits.min_top1 ? "--min-top1" : "--max-kl", listed(quoted_names(names)));
  }
}

void score_logits(const RunContext& context, const ValueIds& ids, const Interpreter& expected,
                  const Interpreter& candidate, std::vector<OutputReport>& outputs) {
  Backend& backend = *context.reference.backend;
  for (const ValueId id : ids) {
    const std::string& name = context.graph().values[id].name;
    const auto report =
        std::ranges::find(outputs, name, [](const OutputReport& x) { return x.tensor.name; });
    if (report == outputs.end() || report->logits) continue;
    const Tensor reference = expected.value(id, backend);
    const Tensor got = candidate.value(id, backend);
    if (!reference || !got || reference.shape() != got.shape() || reference.size() == 0) continue;
    if (reference.rank() > 0 && reference.shape().back() > 1) {
      report->logits = score_output(context, id, reference, got);
    } else if (context.logit_limits.any()) {
      throw InputError(
          "top-1 and KL need two or more scores along the last axis, but \"{}\" is {}; choose "
          "other outputs with --logits",
          name, to_string(reference.shape()));
    }
  }
}

LogitsReport pooled(const LogitsReport& a, const LogitsReport& b) {
  if (a.positions == 0 || b.positions == 0) return a.positions == 0 ? b : a;
  const int64_t positions = a.positions + b.positions;
  const auto part = [&](const LogitsReport& x) {
    return x.kl * static_cast<double>(x.positions) / static_cast<double>(positions);
  };
  return {positions, a.changed + b.changed, part(a) + part(b),
          b.worst.kl > a.worst.kl ? b.worst : a.worst, a.limits};
}

double share_of_limits(const LogitsReport& logits) {
  const double changes =
      (1 - logits.limits.min_top1.value_or(0)) * static_cast<double>(logits.positions);
  // KL grows as the square of a drift.
  const double of_kl =
      logits.limits.max_kl ? std::sqrt(logits.kl / std::max(*logits.limits.max_kl, DBL_MIN)) : 0;
  const double of_top1 =
      logits.limits.min_top1 ? static_cast<double>(logits.changed) / std::max(changes, 0.5) : 0;
  return std::max(logits.keeps_top1() ? std::min(of_top1, 1.0) : of_top1, of_kl);
}

}  // namespace opdiff
