#include "verdict/audit.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "backend/primitives.h"
#include "exec/running_op.h"

namespace opdiff {
namespace {

constexpr std::string_view past_the_end = "after the last recorded tensor";
constexpr std::string_view wide_span = "in a span of unrecorded tensors, whose bound is too wide";

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// What the unrecorded ops before a value have done.
struct History {
  bool rounds = false;
  bool multiplies = false;
  bool sums = false;

  void add(const History& other) {
    rounds |= other.rounds;
    multiplies |= other.multiplies;
    sums |= other.sums;
  }
};

// One machine on the bounding backend. It takes each recorded tensor once that is judged, and
// carries the radii across the others. A value of which nothing is known is absent.
class Auditor {
 public:
  Auditor(const Experiment& experiment, const Recording& recording)
      : experiment_(&experiment),
        program_(experiment.program),
        graph_(&experiment.graph()),
        bounds_(experiment.bounds),
        side_{bounds_, experiment.target.plan, experiment.target.most_iterations},
        machine_(*program_),
        histories_(graph_->values.size()) {
    audit_.usable = recording;
    audit_.not_judged.resize(graph_->nodes.size());
  }

  Audit run() && {
    bounds_->make_rounding_optional(true);
    const std::vector<bool> wanted = leading_to([](NodeId) { return true; });
    while (!machine_.done()) {
      experiment_->show("Judging", machine_);
      const NodeId id = machine_.next();
      const Node& node = experiment_->node(id);
      run_op(node.name.c_str(), node.type.c_str(),
             [&] { settle(id, wanted[id] ? run_instruction() : skip_instruction()); });
    }
    bounds_->make_rounding_optional(false);
    list_what_is_not_judged();
    return std::move(audit_);
  }

 private:
  bool is_recorded(ValueId id) const {
    return audit_.usable.contains(id) || misshapen_.contains(id);
  }

  // The nodes that belong to a span whose last op `counts`.
  template <class Counts>
  std::vector<bool> leading_to(Counts counts) const {
    std::vector<bool> nodes(graph_->nodes.size());
    std::vector<bool> read(graph_->values.size());
    for (const Instruction& instruction : std::views::reverse(program_->main().instructions)) {
      const Node& node = graph_->nodes[instruction.node];
      nodes[instruction.node] = std::ranges::any_of(node.outputs, [&](ValueId id) {
        return id != no_value && (is_recorded(id) ? counts(instruction.node) : read[id]);
      });
      if (!nodes[instruction.node]) continue;
      for (const ValueId id : reads_of(*graph_, node)) read[id] = true;
    }
    return nodes;
  }

  Tensors skip_instruction() {
    const Node& node = experiment_->node(machine_.next());
    machine_.commit({.inputs = Tensors(node.inputs.size()), .skipped = true});
    return Tensors(node.outputs.size());
  }

  // An op, or a whole If or Loop.
  Tensors run_instruction() {
    const Node& node = experiment_->node(machine_.next());
    const std::optional<Machine> before =
        node.control == Control::none ? std::nullopt : std::optional(machine_);
    bounds_->take_notes();
    Step step;
    try {
      for (const int64_t place = machine_.progress(); machine_.progress() == place;) {
        prepare_bounds(*experiment_, machine_.next());
        step = machine_.evaluate(side_);
        // The machine would keep them as stand-ins for the outputs.
        if (step.skipped) step.inputs = Tensors(step.inputs.size());
        machine_.commit(step);
      }
    } catch (const Error&) {
      // A recorded index may be out of range. The survey reports what fails on sound inputs.
      if (before) machine_ = *before;
      return skip_instruction();
    }
    notes_ = bounds_->take_notes();
    if (step.dead) return Tensors(node.outputs.size(), Tensor::dead());
    return step.skipped || notes_.guessed || !node.unbounded.empty() ? Tensors(node.outputs.size())
                                                                     : step.outputs;
  }

  void settle(NodeId id, const Tensors& expected) {
    const Node& node = experiment_->node(id);
    History history;
    for (const ValueId input : reads_of(*graph_, node)) history.add(histories_[input]);
    const bool is_span = history.rounds || node.control != Control::none;
    const bool computes = node.role != Role::move && node.type != "Cast" &&
                          std::ranges::any_of(node.outputs, [&](ValueId output) {
                            return graph_->holds_floats(output);
                          });
    history.add({computes, multiplies(node.role), node.role == Role::sum});

    Tensors got(node.outputs.size());
    for (size_t index = 0; index < got.size(); ++index) {
      const ValueId output = node.outputs[index];
      if (output == no_value || expected[index].is_dead() || expected[index].list()) continue;
      if (is_recorded(output)) {
        got[index] = take_recorded(id, output, expected[index]);
        continue;
      }
      histories_[output] = history;
      if (!expected[index] || (multiplies(node.role) && is_hopeless(expected[index])))
        machine_.replace(output, {});
    }
    if (std::ranges::all_of(got, std::logical_not())) return;
    const auto again = [&](Backend& backend, const std::function<Precision(Precision)>& lowered) {
      return run_span(id, backend, lowered);
    };
    const BoundCheck& check = audit_.checks[id] = check_bound(
        *experiment_, {&node, experiment_->target.precision(id), history.multiplies, history.sums,
                       got, expected, is_span ? 0 : notes_.longest_sum, again});
    if (is_span && !(check.width <= experiment_->tolerance)) wide_.insert(id);
  }

  // Going on would cost five products for each, and tell nothing.
  bool is_hopeless(const Tensor& x) const {
    return !(fit_to_bound(*experiment_->threads, *bounds_, x, x).relative_radius < 1);
  }

  // Absent if there is nothing to hold it to.
  Tensor take_recorded(NodeId id, ValueId output, const Tensor& expected) {
    Array& array = audit_.usable.at(output);
    // Runtimes add and drop axes of size 1.
    if (expected && without_ones(array.shape) == without_ones(expected.shape()))
      array.shape = expected.shape();
    const Tensor got(*bounds_, array);
    if (expected && array.shape != expected.shape()) {
      misshapen_.insert(output);
      audit_.usable.erase(output);
      machine_.replace(output, {});
    } else {
      machine_.replace(output, is_float(array.dtype)
                                   ? bounds_->dumped(array, format_of_dump(id, output))
                                   : widened(*bounds_, got));
    }
    return expected ? got : Tensor();
  }

  Format format_of_dump(NodeId id, ValueId output) const {
    const Format stored =
        experiment_->target.precision(id).storage.value_or(format_of(graph_->values[output].dtype));
    return std::min(stored, format_of(audit_.usable.at(output).dtype));
  }

  Tensors run_span(NodeId last, Backend& backend,
                   const std::function<Precision(Precision)>& lowered) const {
    const ValueIds& outputs = experiment_->node(last).outputs;
    ValueIds wanted = outputs;
    std::erase(wanted, no_value);
    const Program span = program_->span(wanted, audit_.usable);
    Plan plan = *side_.plan;
    for (const NodeId id : span.nodes()) {
      const Role role = experiment_->node(id).role;
      if (multiplies(role) || role == Role::sum) plan[id] = lowered(plan[id]);
    }
    Machine machine(span);
    experiment_->finish(machine, {&backend, &plan, side_.most_iterations}, "Explaining");
    Tensors results;
    for (const ValueId id : outputs) results.push_back(machine.value(id, backend));
    return results;
  }

  void list_what_is_not_judged() {
    const auto is_narrow = [&](NodeId id) {
      return audit_.checks.contains(id) && !wide_.contains(id);
    };
    const std::vector<bool> judged = leading_to(is_narrow);
    const std::vector<bool> spanned = leading_to([](NodeId) { return true; });
    for (const Instruction& instruction : program_->main().instructions) {
      const NodeId id = instruction.node;
      if (!judged[id]) mark(instruction, spanned[id] ? wide_span : past_the_end);
      if (!experiment_->node(id).unbounded.empty())
        mark(instruction, experiment_->node(id).unbounded);
      if (!is_narrow(id)) continue;
      const BoundCheck& check = audit_.checks.at(id);
      if (check.too_wide && check.violation.empty()) mark(instruction, too_wide_a_bound);
    }
  }

  void mark(const Instruction& instruction, std::string_view reason) {
    audit_.not_judged[instruction.node] = reason;
    for (const Schedule& region : instruction.regions) {
      for (const Instruction& inner : region.instructions) mark(inner, reason);
    }
  }

  const Experiment* experiment_;
  const Program* program_;
  const Graph* graph_;
  BoundingBackend* bounds_;
  Side side_;
  Machine machine_;
  std::vector<History> histories_;
  BoundingBackend::Notes notes_;  // of the last instruction
  std::set<ValueId> misshapen_;
  std::set<NodeId> wide_;
  Audit audit_;
};

}  // namespace

Audit audit_recording(const Experiment& experiment, const Recording& recording) {
  return Auditor(experiment, recording).run();
}

std::vector<NodeId> span_of(const Program& program, const Recording& recording, NodeId last) {
  const Graph& graph = program.graph();
  std::set<NodeId> members{last};
  std::vector<NodeId> span;
  for (const Instruction& instruction : std::views::reverse(program.main().instructions)) {
    if (!members.contains(instruction.node)) continue;
    span.push_back(instruction.node);
    for (const ValueId id : reads_of(graph, graph.nodes[instruction.node])) {
      if (!recording.contains(id) && program.given(id) == nullptr)
        members.insert(graph.values[id].producer);
    }
  }
  std::ranges::reverse(span);
  return span;
}

}  // namespace opdiff
