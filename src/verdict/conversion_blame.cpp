#include "verdict/conversion_blame.h"

#include <ranges>

#include "core/text.h"
#include "verdict/audit.h"
#include "verdict/closeups.h"
#include "verdict/judge.h"

namespace opdiff {
namespace {

// D(k) is the outputs' drift when the first k paired results are the converted graph's, in FP64,
// and the original goes on from them.
class ConversionSearch {
 public:
  ConversionSearch(const Experiment& experiment, const Survey& survey, const Original& original)
      : experiment_(&experiment), survey_(&survey), original_(&original) {
    for (const Instruction& instruction : experiment.program->main().instructions) {
      for (const ValueId id : experiment.node(instruction.node).outputs) {
        if (!original.counterparts->values.contains(id)) continue;
        const bool is_output = std::ranges::count(experiment.program->outputs(), id) > 0;
        if (is_output || survey.tensors[id].is_paired) paired_.push_back(id);
      }
    }
  }

  const ValueIds& paired() const { return paired_; }

  double drift_at(size_t count, double tolerance) const {
    Feeds cut;
    for (const ValueId id : std::span(paired_).first(count)) cut[counterpart(id)] = {};
    const ValueIds frontier = reaching(
        Program(original_->program.graph(), original_->program.outputs(), with_feeds(cut)), count);
    const Program head = experiment_->program->span(frontier, {});
    Machine converted(head);
    if (!experiment_->finish(converted, experiment_->reference, "Searching")) return infinite_drift;
    Backend& backend = *experiment_->reference.backend;
    for (const ValueId id : frontier) {
      const Tensor x = converted.value(id, backend);
      if (!x) return infinite_drift;
      cut[counterpart(id)] = x.download();
    }
    Program tail = original_->program.span(original_->program.outputs(), cut);
    // An output may itself be among them.
    for (const ValueId id : frontier) tail.feed(counterpart(id), cut.at(counterpart(id)));
    Machine rest(tail);
    if (!experiment_->finish(rest, experiment_->reference, "Searching")) return infinite_drift;
    Machine ending = survey_->reference;
    for (const ValueId id : experiment_->program->outputs())
      ending.replace(id, rest.value(counterpart(id), backend));
    return relative_drift(judge_outputs(*experiment_, *survey_, survey_->reference, ending),
                          tolerance);
  }

  // The original's tensor and the converted graph's, both in FP64.
  std::vector<Closeup> closeups(ValueId id) const {
    const auto result_of = [&](const Program& whole, ValueId output) {
      const Program part = whole.span({output}, {});
      Machine machine(part);
      experiment_->finish(machine, experiment_->reference, "Explaining");
      return machine.value(output, *experiment_->reference.backend);
    };
    const Tensor ours = result_of(original_->program, counterpart(id));
    const Tensor theirs = result_of(*experiment_->program, id);
    if (!ours || !theirs) return {};
    const Array right = ours.download();
    Closeup closeup = tally(*experiment_->threads, right, theirs.download(),
                            standard_for(Cause::conversion, right, experiment_->tolerance));
    closeup.tensor = experiment_->graph().values[id].name;
    closeup.format = experiment_->target.precision(experiment_->graph().values[id].producer).label;
    return {closeup};
  }

 private:
  ValueId counterpart(ValueId id) const { return original_->counterparts->values.at(id); }

  Feeds with_feeds(Feeds feeds) const {
    feeds.insert(original_->program.feeds().begin(), original_->program.feeds().end());
    return feeds;
  }

  // Those of the first `count` that the rest of the original reads, or gives.
  ValueIds reaching(const Program& tail, size_t count) const {
    std::set<ValueId> read(tail.outputs().begin(), tail.outputs().end());
    for (const Instruction& instruction : tail.main().instructions) {
      for (const ValueId id : reads_of(tail.graph(), tail.graph().nodes[instruction.node]))
        read.insert(id);
    }
    ValueIds frontier;
    std::ranges::copy_if(std::span(paired_).first(count), std::back_inserter(frontier),
                         [&](ValueId id) { return read.contains(counterpart(id)); });
    return frontier;
  }

  const Experiment* experiment_;
  const Survey* survey_;
  const Original* original_;
  ValueIds paired_;  // in the order of the run
};

// The ops that lead to a result from the nearest paired ones, but for Casts that change nothing.
std::vector<NodeId> ops_behind(const Experiment& experiment, const ValueIds& paired, ValueId last) {
  Feeds known;
  for (const ValueId id : paired) known[id] = {};
  std::vector<NodeId> nodes = experiment.program->span({last}, known).nodes();
  std::erase_if(nodes, [&](NodeId id) {
    const Node& node = experiment.node(id);
    return node.implied ||
           (node.type == "Cast" && experiment.graph().holds_floats(node.inputs[0]) &&
            experiment.graph().holds_floats(node.outputs[0]));
  });
  if (nodes.empty()) nodes.push_back(experiment.graph().values[last].producer);
  return nodes;
}

// A constant may come through a Cast, or through the read of a variable.
const ConstantChange* changed_constant(const Graph& graph, const Counterparts& counterparts,
                                       const Node& node) {
  const ConstantChange* found = nullptr;
  for (ValueId id : node.inputs) {
    while (id != no_value && graph.values[id].producer != no_node &&
           graph.nodes[graph.values[id].producer].type == "Cast")
      id = graph.nodes[graph.values[id].producer].inputs[0];
    if (!counterparts.constants.contains(id)) continue;
    if (found == nullptr || found->cause != Cause::conversion)
      found = &counterparts.constants.at(id);
  }
  return found;
}

void explain(const Experiment& experiment, const Counterparts& counterparts,
             const std::vector<NodeId>& span, Blame& blame) {
  Culprit& culprit = blame.culprit;
  const auto conclude = [&](NodeId id, Cause cause, const std::string& summary) {
    blame.node = id;
    culprit.op = experiment.op_name(id);
    culprit.cause = cause;
    culprit.summary = summary;
  };
  for (const NodeId id : span) {
    if (const ConstantChange* change =
            changed_constant(experiment.graph(), counterparts, experiment.node(id)))
      return conclude(id, change->cause, change->summary);
  }
  // Of several new ops the earlier ones only prepare, as for a clamp.
  for (const NodeId id : std::views::reverse(span)) {
    const std::string difference = counterparts.difference_of(experiment.node(id).name);
    if (!difference.empty()) return conclude(id, Cause::conversion, difference);
  }
  conclude(span.back(), Cause::rounding,
           "it is the original's op, but the rounding of its constants in the file is too coarse");
}

}  // namespace

Blame blame_conversion(const Experiment& experiment, const Survey& survey, const Original& original,
                       double drift, double tolerance) {
  const ConversionSearch search(experiment, survey, original);
  if (search.paired().empty())
    throw InputError("no op of the model has a counterpart in the original");
  const double threshold = std::min(std::max(tolerance, std::min(0.5, drift / 2)), 0.99 * drift);
  size_t sound = 0;
  size_t broken = search.paired().size();
  Blame blame{.is_in_file = true};
  Culprit& culprit = blame.culprit;
  culprit.drift_after = drift;
  while (broken - sound > 1) {
    const size_t middle = (sound + broken) / 2;
    const double now = search.drift_at(middle, tolerance);
    (now > threshold ? broken : sound) = middle;
    (now > threshold ? culprit.drift_after : culprit.drift_before) = now;
  }
  const ValueId last = search.paired()[sound];
  const std::vector<NodeId> span = ops_behind(experiment, search.paired(), last);
  explain(experiment, *original.counterparts, span, blame);
  culprit.dominates = culprit.drift_after >= 2 * culprit.drift_before;
  if (!culprit.dominates) {
    culprit.summary += fmt::format(". No one op dominates: here the drift goes from {} to {}",
                                   number(culprit.drift_before), number(culprit.drift_after));
  }
  for (const NodeId id : span) {
    if (span.size() > 1) culprit.span.push_back(experiment.node(id).name);
  }
  culprit.tensor = survey.tensors[last];
  culprit.closeups = search.closeups(last);
  const auto& steps = experiment.program->main().instructions;
  const auto step =
      std::ranges::find_if(steps, [&](const Instruction& x) { return x.node >= blame.node; });
  blame.position = {0, step - steps.begin()};
  return blame;
}

}  // namespace opdiff
