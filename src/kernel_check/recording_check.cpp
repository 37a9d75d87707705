#include "kernel_check/recording_check.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/file_mapping.h"
#include "exec/large/short_span.h"
#include "tensor/primitives.h"

namespace opdiff {
namespace {

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// A file that kept no source does not tell. A loop's later runs have a prefix to their module.
bool are_one_call(const Node& first, const Node& later) {
  const Source& a = first.source;
  const Source& b = later.source;
  return first.type == later.type && a.line > 0 && a.line == b.line && a.file == b.file &&
         (a.module == b.module || b.module.ends_with('/' + a.module));
}

// What the unrecorded ops before a value have done.
struct History {
  bool rounds = false;
  bool multiplies = false;
  bool sums = false;
  Format narrowest = Format::fp32;

  void add(const History& other) {
    rounds |= other.rounds;
    multiplies |= other.multiplies;
    sums |= other.sums;
    narrowest = std::min(narrowest, other.narrowest);
  }
};

// One interpreter on the bounding backend. It takes each recorded tensor once that is judged, and
// carries the radii across the others. A value of which nothing is known is absent.
class RecordingChecker {
 public:
  RecordingChecker(const RunContext& context, const Recording& recording)
      : context_(&context),
        program_(context.program),
        graph_(&context.graph()),
        bounds_(context.bounds),
        mode_{bounds_, context.target.plan, context.target.most_iterations},
        interpreter_(*program_),
        histories_(graph_->values.size()) {
    check_.usable = recording;
    check_.not_judged.resize(graph_->nodes.size());
  }

  RecordingCheck run() && {
    bounds_->make_rounding_optional(true);
    const std::vector<bool> wanted = leading_to([](NodeId) { return true; });
    while (!interpreter_.done()) {
      const NodeId id = interpreter_.next();
      const Tensors expected = wanted[id] ? run_instruction() : skip_instruction();
      context_->monitor->run_op(context_->node(id), [&] { settle(id, expected); });
    }
    bounds_->make_rounding_optional(false);
    list_what_is_not_judged();
    return std::move(check_);
  }

 private:
  bool is_recorded(ValueId id) const {
    return check_.usable.contains(id) || misshapen_.contains(id);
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
    const Node& node = context_->node(interpreter_.next());
    interpreter_.commit({.inputs = Tensors(node.inputs.size()), .skipped = true});
    return Tensors(node.outputs.size());
  }

  // An op, or a whole If or Loop.
  Tensors run_instruction() {
    const Node& node = context_->node(interpreter_.next());
    const std::optional<Interpreter> before =
        node.control == Control::none ? std::nullopt : std::optional(interpreter_);
    bounds_->take_notes();
    OpResult op_result;
    const int64_t place = interpreter_.progress();
    const auto evaluate = [&](const Interpreter& interpreter, const ExecutionMode& mode) {
      prepare_bounds(*context_, interpreter.next());
      op_result = interpreter.evaluate(mode);
      // The interpreter would keep them as stand-ins for the outputs.
      if (op_result.skipped) op_result.inputs = Tensors(op_result.inputs.size());
      return op_result;
    };
    bool has_run = false;
    try {
      has_run = !drive(*context_->monitor, interpreter_, mode_,
                       {[&] { return interpreter_.progress() != place; }, evaluate});
    } catch (const LimitError&) {
      // A bound takes more memory than its op, so the op is only not judged.
      has_run = false;
    }
    // A recorded index may be out of range. The first pass reports what fails on sound inputs.
    if (!has_run) {
      if (before) interpreter_ = *before;
      return skip_instruction();
    }
    notes_ = bounds_->take_notes();
    if (op_result.dead) return Tensors(node.outputs.size(), Tensor::dead());
    return op_result.skipped || notes_.guessed || !node.unbounded.empty()
               ? Tensors(node.outputs.size())
               : op_result.outputs;
  }

  void settle(NodeId id, const Tensors& expected) {
    const Node& node = context_->node(id);
    History history;
    for (const ValueId input : reads_of(*graph_, node)) history.add(histories_[input]);
    const bool is_span = history.rounds || node.control != Control::none;
    const bool is_view = node.implied && graph_->framework == Framework::pytorch;
    const bool computes = node.role != Role::move && node.kind != OpKind::cast && !is_view &&
                          std::ranges::any_of(node.outputs, [&](ValueId output) {
                            return graph_->holds_floats(output);
                          });
    history.add({computes, multiplies(node.role), node.role == Role::sum,
                 context_->target.numerics(id).label.value_or(Format::fp32)});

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
        interpreter_.replace(output, {});
    }
    if (std::ranges::all_of(got, std::logical_not())) return;
    const auto again = [&](Backend& backend, const std::function<OpNumerics(OpNumerics)>& lowered) {
      return run_span(id, backend, lowered);
    };
    const BoundCheck& check = check_.checks[id] = check_bound(
        *context_, {&node, context_->target.numerics(id), history.multiplies, history.sums, got,
                    expected, is_span ? 0 : notes_.longest_sum, again, history.narrowest});
    if (is_span && !(check.width <= context_->tolerance)) wide_.insert(id);
    for (const ValueId output : node.outputs) {
      const auto found = check_.usable.find(output);
      if (found != check_.usable.end() && found->second.bytes() >= 1 << 16)
        release_pages(found->second.data, found->second.bytes());
    }
  }

  // Going on would cost five products for each, and tell nothing.
  bool is_hopeless(const Tensor& x) const {
    return !(errors_against_bound(*context_->threads, *bounds_, x, x).relative_radius < 1);
  }

  // Absent if there is nothing to hold it to.
  Tensor take_recorded(NodeId id, ValueId output, const Tensor& expected) {
    Array& array = check_.usable.at(output);
    // Runtimes add and drop axes of size 1.
    if (expected && without_ones(array.shape) == without_ones(expected.shape()))
      array.shape = expected.shape();
    const Tensor got(*bounds_, array);
    if (expected && array.shape != expected.shape()) {
      misshapen_.insert(output);
      check_.usable.erase(output);
      interpreter_.replace(output, {});
    } else {
      interpreter_.replace(output, is_float(array.dtype)
                                       ? bounds_->dumped(array, format_of_dump(id, output))
                                       : widened(*bounds_, got));
    }
    return expected ? got : Tensor();
  }

  Format format_of_dump(NodeId id, ValueId output) const {
    // PyTorch's next kernel reads the very tensor that the tape holds.
    if (graph_->framework == Framework::pytorch) return Format::fp64;
    const Format stored =
        context_->target.numerics(id).storage.value_or(format_of(graph_->values[output].dtype));
    return std::min(stored, format_of(check_.usable.at(output).dtype));
  }

  Tensors run_span(NodeId last, Backend& backend,
                   const std::function<OpNumerics(OpNumerics)>& lowered) const {
    const auto numerics = [&](NodeId id) {
      const Role role = context_->node(id).role;
      const OpNumerics changed = lowered((*mode_.plan)[id]);
      OpNumerics result = multiplies(role) || role == Role::sum ? changed : (*mode_.plan)[id];
      result.arithmetic.inner_format = changed.arithmetic.inner_format;
      return result;
    };
    if (auto results = run_short_span(interpreter_, check_.usable, last, backend, numerics))
      return std::move(*results);
    const ValueIds& outputs = context_->node(last).outputs;
    ValueIds wanted = outputs;
    std::erase(wanted, no_value);
    const Program span = program_->span(wanted, check_.usable);
    Plan plan = *mode_.plan;
    for (const NodeId id : span.nodes()) plan[id] = numerics(id);
    Interpreter interpreter(span);
    context_->finish(interpreter, {&backend, &plan, mode_.most_iterations});
    Tensors results;
    for (const ValueId id : outputs) results.push_back(interpreter.value(id, backend));
    return results;
  }

  void list_what_is_not_judged() {
    using enum fact::Omission::Reason;
    const auto is_narrow = [&](NodeId id) {
      return check_.checks.contains(id) && !wide_.contains(id);
    };
    const std::vector<bool> judged = leading_to(is_narrow);
    const std::vector<bool> spanned = leading_to([](NodeId) { return true; });
    for (const Instruction& instruction : program_->main().instructions) {
      const NodeId id = instruction.node;
      if (!judged[id]) mark(instruction, {spanned[id] ? wide_span : past_recording});
      if (!context_->node(id).unbounded.empty())
        mark(instruction, {stated, std::string(context_->node(id).unbounded)});
      if (!is_narrow(id)) continue;
      const BoundCheck& check = check_.checks.at(id);
      if (check.too_wide && !check.violation) mark(instruction, {wide_bound});
    }
  }

  void mark(const Instruction& instruction, const fact::Omission& reason) {
    check_.not_judged[instruction.node] = reason;
    for (const Schedule& region : instruction.regions) {
      for (const Instruction& inner : region.instructions) mark(inner, reason);
    }
  }

  const RunContext* context_;
  const Program* program_;
  const Graph* graph_;
  BoundingBackend* bounds_;
  ExecutionMode mode_;
  Interpreter interpreter_;
  std::vector<History> histories_;
  BoundingBackend::Notes notes_;  // of the last instruction
  std::set<ValueId> misshapen_;
  std::set<NodeId> wide_;
  RecordingCheck check_;
};

}  // namespace

RecordingCheck check_recording(const RunContext& context, const Recording& recording) {
  const StageTimer timer(*context.monitor, Stage::recording_check);
  return RecordingChecker(context, recording).run();
}

bool convict_for_own_sums(const Graph& graph, NodeId harmful, RecordingCheck& check) {
  const auto excused = [](const BoundCheck& x) {
    return x.warning && !x.violation ? std::get_if<fact::Evidence>(&*x.warning) : nullptr;
  };
  if (!check.checks.contains(harmful) || excused(check.checks.at(harmful)) == nullptr) return false;
  const Node& model = graph.nodes[harmful];
  for (auto& [id, bound] : check.checks) {
    const Node& node = graph.nodes[id];
    const bool is_alike = id == harmful || are_one_call(node, model);
    if (const fact::Evidence* evidence = excused(bound); evidence != nullptr && is_alike)
      bound.violation = *evidence;
  }
  return check.convicts(harmful);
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
