#include "cure/trials.h"

#include "verdict/judge.h"
#include "verdict/near_ties.h"
#include "verdict/statistics.h"

namespace opdiff {
namespace {

Score score_of(const std::vector<OutputReport>& outputs) {
  Score outcome{worst_drift(outputs)};
  for (const OutputReport& output : outputs) {
    if (output.tensor.drift > 0)
      outcome.share = std::max(outcome.share, output.tensor.drift / output.tolerance);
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
  return largest;
}

Trials::Trials(const std::vector<Program>& samples, const Backends& backends,
               const Settings& settings)
    : plan_(make_plan(samples.front(), settings.policy)),
      magnitudes_(samples.front().graph().values.size()) {
  // A file gives an op all its operands in one type.
  for (Precision& precision : plan_) precision.wide_inputs = 0;
  for (const Program& sample : samples) {
    Case& added = cases_.emplace_back(Case{sample});
    pin_rankings(added.program);
    added.experiment = experiment_of(added.program, plan_, backends, settings);
    const Survey& first = added.survey.emplace(survey(added.experiment));
    added.experiment.target.most_iterations = runaway_limit(first.longest_loop);
    take_stock(added.experiment, first);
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

void Trials::take_stock(const Experiment& experiment, const Survey& survey) {
  const std::vector<OutputReport> outputs =
      judge_outputs(experiment, survey, survey.reference, survey.target);
  before_ = worse_of(before_, survey.failure.empty() ? score_of(outputs) : broken_run);
  is_curable_ &= !survey.wrong_result && outputs.size() == experiment.program->outputs().size() &&
                 std::ranges::none_of(outputs, &OutputReport::is_invalid) &&
                 std::ranges::count(survey.fates, Fate::skipped) == 0;
  for (size_t id = 0; id < magnitudes_.size(); ++id) {
    const Statistics values = survey.tensors[id].reference.value_or(Statistics());
    magnitudes_[id] = std::max(magnitudes_[id], values.magnitude());
  }
  for (const auto& [id, array] : experiment.program->feeds())
    magnitudes_[id] = std::max(magnitudes_[id], magnitude_of(array));
}

double Trials::least(ValueId id) const {
  double least = HUGE_VAL;
  for (const Case& sample : cases_) {
    if (sample.survey)
      least = std::fmin(least, sample.survey->tensors[id].reference.value_or(Statistics()).min);
  }
  return least;
}

std::vector<Event> Trials::events() const {
  std::vector<Event> all;
  for (const Case& sample : cases_) {
    if (sample.survey)
      all.insert(all.end(), sample.survey->events.begin(), sample.survey->events.end());
  }
  return all;
}

Score Trials::run(const Plan& plan, double most_share) {
  ++count_;
  Score worst;
  for (const Case& sample : cases_) {
    if (sample.survey) worst = worse_of(worst, run_case(sample.experiment, *sample.survey, plan));
    if (worst.share > most_share) break;
  }
  return worst;
}

Score Trials::run_case(Experiment experiment, const Survey& survey, const Plan& plan) {
  experiment.target.plan = &plan;
  const Backend& backend = *experiment.target.backend;
  const std::string stage = fmt::format("Trial {}", count_);
  work_.assign(plan.size(), 0);
  Machine machine(*experiment.program);
  try {
    while (!machine.done()) {
      experiment.show(stage, machine);
      const Node& node = experiment.node(machine.next());
      const double earlier = backend.multiplications();
      const Step step = machine.evaluate(experiment.target);
      double& work = work_[machine.next()];
      work += backend.multiplications() - earlier;
      const bool computes =
          node.control == Control::none && node.role != Role::move && node.type != "Cast";
      if (computes && !step.outputs.empty() && step.outputs[0]) {
        const int64_t read =
            step.inputs.empty() || !step.inputs[0] || node.is_exact(0) ? 0 : step.inputs[0].size();
        work += static_cast<double>(std::max(read, step.outputs[0].size()));
      }
      machine.commit(step);
    }
  } catch (const OpError&) {
    return broken_run;
  } catch (const EndlessLoop&) {
    return broken_run;
  }
  return score_of(judge_outputs(experiment, survey, survey.reference, machine));
}

std::vector<double> Trials::own_errors(const NodeSet& nodes) const {
  std::vector<double> errors(plan_.size());
  const auto error_of = [](const Experiment& experiment, const Machine& machine,
                           const Step& exact) {
    double worst = 0;
    try {
      const Step step = machine.evaluate(experiment.target);
      for (size_t index = 0; index < exact.outputs.size(); ++index) {
        const Tensor& right = exact.outputs[index];
        if (!right || right.list() || !step.outputs[index]) continue;
        worst = std::max(worst, compare(*experiment.threads, right.download(),
                                        step.outputs[index].download(), Masks::exempt)
                                    .drift);
      }
    } catch (const OpError&) {
      return infinite_drift;
    }
    return worst;
  };
  for (const Case& sample : cases_) {
    for (Machine machine(sample.program); !machine.done();) {
      sample.experiment.show("Weighing", machine);
      const Step exact = machine.evaluate(sample.experiment.reference);
      double& error = errors[machine.next()];
      if (nodes.contains(machine.next()) && !exact.skipped)
        error = std::max(error, error_of(sample.experiment, machine, exact));
      machine.commit(exact);
    }
  }
  return errors;
}

}  // namespace opdiff
