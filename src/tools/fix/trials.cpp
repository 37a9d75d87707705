#include "tools/fix/trials.h"

#include "compare/clamps.h"
#include "compare/judge.h"
#include "compare/measures/logits.h"
#include "compare/near_ties.h"
#include "core/file_mapping.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

Score score_of(const std::vector<OutputReport>& outputs) {
  Score outcome{worst_drift(outputs)};
  for (const OutputReport& output : outputs) {
    if (output.tensor.drift > 0)
      outcome.share = std::max(outcome.share, output.tensor.drift / output.tolerance);
    if (output.logits) outcome.share = std::max(outcome.share, share_of_limits(*output.logits));
  }
  return outcome;
}

Score worse_of(Score a, Score b) {
  return {std::max(a.drift, b.drift), std::max(a.share, b.share)};
}

constexpr Score broken_run{infinite_drift, infinite_drift};

}  // namespace

Plan with_fp32(Plan plan, const NodeSet& kept) {
  for (const NodeId id : kept) plan[id] = {.label = Format::fp32, .storage = Format::fp32};
  return plan;
}

double magnitude_of(const Array& array) {
  double largest = 0;
  const int64_t size = array.size();
  for (int64_t at = 0; at < size; ++at) {
    const double x = std::abs(array.at<double>(at));
    if (std::isfinite(x)) largest = std::max(largest, x);
  }
  release_pages(array.data, array.bytes());
  return largest;
}

Trials::Trials(const std::vector<Program>& samples, const Backends& backends,
               const Settings& settings)
    : plan_(make_plan(samples.front(), settings.policy)),
      magnitudes_(samples.front().graph().values.size()) {
  // A file gives an op all its operands in one type.
  for (OpNumerics& numerics : plan_) numerics.wide_inputs = 0;
  for (const Program& sample : samples) {
    Case& added = cases_.emplace_back(Case{sample});
    pin_rankings(added.program);
    added.context = context_of(added.program, plan_, backends, settings);
    const FirstPass& first = added.first_pass.emplace(run_first_pass(added.context));
    if (!first.is_whole) throw Interrupted(settings.monitor->take_interruptions().back());
    added.context.target.most_iterations = runaway_limit(first.longest_loop);
    take_stock(added.context, first);
  }
  for (int pass = 0; pass < 2; ++pass) {
    for (const NodeId id : program().nodes()) {
      for (const Link link : links_of(graph().nodes[id])) {
        if (link.from != no_value && link.to != no_value)
          magnitudes_[link.to] = std::max(magnitudes_[link.to], magnitudes_[link.from]);
      }
    }
  }
}

void Trials::take_stock(const RunContext& context, const FirstPass& first_pass) {
  const std::vector<OutputReport> outputs =
      judge_outputs(context, first_pass, first_pass.reference, first_pass.target);
  before_ = worse_of(before_, first_pass.failure ? broken_run : score_of(outputs));
  is_curable_ &= !first_pass.wrong_result && outputs.size() == context.program->outputs().size() &&
                 std::ranges::none_of(outputs, &OutputReport::is_invalid) &&
                 std::ranges::count(first_pass.fates, Fate::skipped) == 0;
  // No cast undoes what the graph's own clamps cut off.
  if (is_curable_ && find_clamps(context, first_pass)) {
    const NodeSet all(context.program->nodes().begin(), context.program->nodes().end());
    is_curable_ = run_case(context, first_pass, with_fp32(plan_, all)).share <= 1;
  }
  for (size_t id = 0; id < magnitudes_.size(); ++id) {
    const Statistics values = first_pass.tensors[id].reference.value_or(Statistics());
    magnitudes_[id] = std::max(magnitudes_[id], values.magnitude());
  }
  for (const auto& [id, array] : context.program->feeds())
    magnitudes_[id] = std::max(magnitudes_[id], magnitude_of(array));
}

double Trials::least(ValueId id) const {
  double least = HUGE_VAL;
  for (const Case& sample : cases_) {
    if (sample.first_pass)
      least = std::fmin(least, sample.first_pass->tensors[id].reference.value_or(Statistics()).min);
  }
  return least;
}

std::vector<Event> Trials::events() const {
  std::vector<Event> all;
  for (const Case& sample : cases_) {
    if (sample.first_pass)
      all.insert(all.end(), sample.first_pass->events.begin(), sample.first_pass->events.end());
  }
  return all;
}

Score Trials::run(const Plan& plan, double most_share) {
  ++count_;
  StageTimer timer(*cases_.front().context.monitor, Stage::fix_trial);
  Score worst;
  for (const Case& sample : cases_) {
    if (sample.first_pass)
      worst = worse_of(worst, run_case(sample.context, *sample.first_pass, plan));
    if (worst.share > most_share) break;
  }
  timer.note_drift(worst.drift);
  return worst;
}

Score Trials::run_case(RunContext context, const FirstPass& first_pass, const Plan& plan) {
  context.target.plan = &plan;
  const Backend& backend = *context.target.backend;

  work_.assign(plan.size(), 0);
  Interpreter interpreter(*context.program);
  double earlier = backend.multiplications();
  const auto count_work = [&](const OpResult& op_result) {
    const Node& node = context.node(interpreter.next());

    double& work = work_[interpreter.next()];
    work += backend.multiplications() - earlier;
    earlier = backend.multiplications();
    const bool computes =
        node.control == Control::none && node.role != Role::move && node.kind != OpKind::cast;
    if (computes && !op_result.outputs.empty() && op_result.outputs[0]) {
      const int64_t read = op_result.inputs.empty() || !op_result.inputs[0] || node.is_exact(0)
                               ? 0
                               : op_result.inputs[0].size();
      work += static_cast<double>(std::max(read, op_result.outputs[0].size()));
    }
  };
  if (drive(*context.monitor, interpreter, context.target, {.visit = count_work}))
    return broken_run;
  return score_of(judge_outputs(context, first_pass, first_pass.reference, interpreter));
}

std::vector<double> Trials::own_errors(const NodeSet& nodes) const {
  std::vector<double> errors(plan_.size());
  const auto error_of = [](const RunContext& context, const Interpreter& interpreter,
                           const OpResult& exact) {
    double worst = 0;
    try {
      const OpResult op_result = interpreter.evaluate(context.target);
      for (size_t index = 0; index < exact.outputs.size(); ++index) {
        const Tensor& right = exact.outputs[index];
        if (!right || right.list() || !op_result.outputs[index]) continue;
        worst = std::max(worst, compare(*context.threads, right.download(),
                                        op_result.outputs[index].download(), Masks::exempt)
                                    .drift);
      }
    } catch (const OpError&) {
      return infinite_drift;
    }
    return worst;
  };
  const StageTimer timer(*cases_.front().context.monitor, Stage::weighing);
  for (const Case& sample : cases_) {
    Interpreter interpreter(sample.program);
    const auto weigh = [&](const OpResult& exact) {
      double& error = errors[interpreter.next()];
      if (nodes.contains(interpreter.next()) && !exact.skipped)
        error = std::max(error, error_of(sample.context, interpreter, exact));
    };
    require_sound(
        drive(*sample.context.monitor, interpreter, sample.context.reference, {.visit = weigh}));
  }
  return errors;
}

}  // namespace opdiff
