#include "explain/loss_scale.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "compare/judge.h"
#include "explain/spread_rounding.h"

namespace opdiff {
namespace {

// Exponents of the scales that are tried.
constexpr int least_exponent = -24;
constexpr int greatest_exponent = 64;
// A few elements of any gradient are too small to matter.
constexpr double notable_share = 0.05;

class ScaleTrials {
 public:
  ScaleTrials(const RunContext& context, const FirstPass& first_pass)
      : program_(*context.program),
        context_(context),
        first_pass_(&first_pass),
        reference_(program_),
        target_(program_) {
    context_.program = &program_;
    run_forward_pass(reference_, context_.reference);
    run_forward_pass(target_, context_.target);
  }

  struct Outcome {
    bool agrees = false;
    bool overflows = true;
    double drift = infinite_drift;
    bool may_be_spread = false;
  };

  const Outcome& at(int exponent) {
    const auto [entry, added] = outcomes_.try_emplace(exponent);
    if (!added) return entry->second;
    StageTimer timer(*context_.monitor, Stage::loss_scale_trial);
    program_.scale_loss(std::ldexp(1, exponent));
    Interpreter reference = reference_;
    Interpreter target = target_;
    if (!context_.finish(reference, context_.reference) ||
        !context_.finish(target, context_.target)) {
      return entry->second;
    }
    const auto outputs = judge_outputs(context_, *first_pass_, reference, target);
    const double drift = timer.note_drift(worst_drift(outputs));
    return entry->second = {std::ranges::all_of(outputs, &OutputReport::is_sound),
                            std::isinf(drift), drift, may_be_spread_rounding(context_, outputs)};
  }

  bool is_ordinary_at(int exponent) {
    program_.scale_loss(std::ldexp(1, exponent));
    return outputs_of_ordinary_run(context_).has_value();
  }

  // The last exponent from `good` toward `bad` that passes, given that `good` does.
  template <class Passes>
  int last_passing(int good, int bad, Passes passes) {
    if (passes(at(bad))) return bad;
    while (std::abs(bad - good) > 1) {
      const int middle = good + (bad - good) / 2;
      (passes(at(middle)) ? good : bad) = middle;
    }
    return good;
  }

 private:
  // Up to the first op that reads a gradient, no scale makes a difference.
  void run_forward_pass(Interpreter& interpreter, const ExecutionMode& mode) {
    const auto is_gradient = [&](ValueId id) { return program_.is_gradient(id); };
    const auto reads_gradient = [&] {
      return std::ranges::any_of(reads_of(program_.graph(), context_.node(interpreter.next())),
                                 is_gradient);
    };
    require_sound(drive(*context_.monitor, interpreter, mode, {.until = reads_gradient}));
  }

  Program program_;
  RunContext context_;
  const FirstPass* first_pass_;
  Interpreter reference_;
  Interpreter target_;
  std::map<int, Outcome> outcomes_;
};

// Too large a scale shows as inf or NaN, and the best of the others is the largest.
std::optional<ScaleWindow> find_window(const RunContext& context, const FirstPass& first_pass,
                                       bool agrees, bool is_ordinary) {
  using Outcome = ScaleTrials::Outcome;
  ScaleTrials trials(context, first_pass);
  if (trials.at(least_exponent).overflows) return std::nullopt;
  const int top = trials.last_passing(least_exponent, greatest_exponent,
                                      [](const Outcome& outcome) { return !outcome.overflows; });
  // Where rounding alone passes the tolerance, a scale is good if it adds little to that.
  const double floor = trials.at(top).drift;
  const bool is_noisy = !trials.at(top).agrees || (is_ordinary && !agrees);
  const auto is_good = [&](const Outcome& outcome) {
    return outcome.agrees || (is_noisy && outcome.may_be_spread && outcome.drift <= 1.25 * floor);
  };
  if (!is_good(trials.at(top))) return std::nullopt;
  const int bottom = trials.last_passing(top, least_exponent, is_good);
  const int middle = bottom + (top - bottom + 1) / 2;
  const int advised = is_good(trials.at(middle)) ? middle : top;
  const double applied = std::log2(context.program->loss_scale());
  const bool is_inside = applied >= bottom && applied <= top;
  if (!trials.at(advised).agrees && !(is_inside ? is_ordinary : trials.is_ordinary_at(advised)))
    return std::nullopt;
  return ScaleWindow{std::ldexp(1, bottom), std::ldexp(1, top), std::ldexp(1, advised),
                     trials.at(advised).drift};
}

// The one value that an operand holds, if it is a constant, an input or a copy of one.
std::optional<double> given_number(const RunContext& context, ValueId id) {
  while (id != no_value && context.program->given(id) == nullptr) {
    const NodeId producer = context.graph().values[id].producer;
    if (producer == no_node || context.node(producer).role != Role::move ||
        context.node(producer).inputs.empty())
      return std::nullopt;
    id = context.node(producer).inputs[0];
  }
  if (id == no_value) return std::nullopt;
  const Array& data = *context.program->given(id);
  return data.size() == 1 ? std::optional(data.at<double>(0)) : std::nullopt;
}

// Whether some op divides by this factor, or multiplies by its reciprocal.
bool is_undone(const RunContext& context, double factor) {
  return std::ranges::any_of(context.graph().nodes, [&](const Node& node) {
    if (!node.is_one_of({OpKind::divide, OpKind::multiply}) || node.inputs.size() != 2)
      return false;
    const double undoing = node.kind == OpKind::divide ? factor : 1 / factor;
    const auto undoes = [&](ValueId id) {
      return std::abs(given_number(context, id).value_or(0) - undoing) <= 1e-6 * undoing;
    };
    return undoes(node.inputs[1]) || (node.kind == OpKind::multiply && undoes(node.inputs[0]));
  });
}

// A graph that scales its loss multiplies the seed first of all, and does nothing else with it. A
// term's weight looks the same, but is not undone, and is seldom a power of two.
double own_factor(const RunContext& context) {
  std::set<ValueId> copies;
  const auto is_seed = [&](ValueId id) {
    return copies.contains(id) || context.program->is_gradient_seed(id);
  };
  std::vector<const Node*> readers;
  for (const NodeId id : context.program->nodes()) {
    const Node& node = context.node(id);
    if (std::ranges::none_of(node.inputs, is_seed) || node.kind == OpKind::shape) continue;
    if (node.role == Role::move) copies.insert(node.outputs.begin(), node.outputs.end());
    if (node.role != Role::move) readers.push_back(&node);
  }
  if (readers.size() != 1 || readers[0]->kind != OpKind::multiply || readers[0]->inputs.size() != 2)
    return 1;
  const ValueIds& factors = readers[0]->inputs;
  const double factor = given_number(context, factors[is_seed(factors[0]) ? 1 : 0]).value_or(1);
  int exponent = 0;
  const bool is_power_of_two = std::frexp(factor, &exponent) == 0.5;
  return factor > 1 && (is_power_of_two || is_undone(context, factor)) ? factor : 1;
}

}  // namespace

LossScale study_loss_scale(const RunContext& context, const FirstPass& first_pass,
                           const std::vector<OutputReport>& outputs, bool is_ordinary) {
  LossScale scale{context.program->loss_scale(), own_factor(context)};
  for (const OutputReport& output : outputs) {
    const TensorReport& tensor = output.tensor;
    if (!output.is_gradient || !output.exemptions.empty() || !tensor.reference || !tensor.target)
      continue;
    const auto lost = static_cast<double>(tensor.target->zero - tensor.reference->zero);
    const auto had = static_cast<double>(tensor.reference->size() - tensor.reference->zero);
    if (had > 0 && lost > notable_share * had) scale.vanishing.push_back({tensor.name, lost / had});
  }
  if (first_pass.failure || first_pass.wrong_result || context.recording_check != nullptr)
    return scale;
  scale.searched = context.monitor->attempt(Stage::loss_scales, [&] {
    scale.window = find_window(context, first_pass,
                               std::ranges::all_of(outputs, &OutputReport::is_sound), is_ordinary);
  });
  return scale;
}

std::optional<Cure> cure_by_loss_scale(const LossScale& scale, Framework framework) {
  if (!scale.window || (scale.applied >= scale.window->min && scale.applied <= scale.window->max)) {
    return std::nullopt;
  }
  const double advised = scale.window->advised;
  Cure cure{fact::Step::lower_loss_scale, OptionChange{.loss_scale = advised}, scale.window->drift};
  if (scale.applied < scale.window->min) cure.advice = fact::ScaleLoss{advised, framework};
  return cure;
}

}  // namespace opdiff
