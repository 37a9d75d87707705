#include "explain/amplifier.h"

#include <algorithm>
#include <cmath>

#include "tensor/large/deferred.h"
#include "tensor/large/double_reader.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

// Sums of mixed signs magnify a relative error a few times over without anything being amiss.
constexpr double marked_factor = 8;
constexpr double decisive_factor = 100;

bool subtracts(const Node& node) {
  return node.role == Role::sum || node.role == Role::product || node.role == Role::centre;
}

// Whether some element is off by half its size or more.
bool loses_elements(const Tensor& exact, const Tensor& perturbed) {
  const Array a = exact.download();
  const Array b = download_as_stored(perturbed);
  DoubleReader rights(a);
  DoubleReader results(b);
  const int64_t size = a.size();
  for (int64_t at = 0; at < size; ++at) {
    const double right = rights[at];
    if (std::abs(results[at] - right) > std::abs(right) / 2) return true;
  }
  return false;
}

class Tracker {
 public:
  explicit Tracker(const RunContext& context)
      : context_(&context), errors_(context.graph().values.size()) {}

  // False once the error is past measuring. `own_error` is what the op adds to its inputs' error.
  bool observe(NodeId id, const OpResult& exact, const OpResult& perturbed, double own_error) {
    const Node& node = context_->node(id);
    const Trace incoming = worst_input(node, exact, perturbed, own_error);
    for (size_t index = 0; index < exact.outputs.size(); ++index) {
      const Tensor& a = exact.outputs[index];
      const Tensor& b = perturbed.outputs[index];
      if (!a || !b || node.outputs[index] == no_value) continue;
      Trace& trace = errors_[node.outputs[index]] = {drift(a, b), incoming.emptied_by};
      if (trace.drift == 0) continue;
      if (!is_float(a.dtype())) {
        if (best_) continue;
        best_ = {id, false, 0, incoming.drift};
        return false;
      }
      if (!weigh(id, incoming, trace.drift)) return false;
      if (subtracts(node)) {
        trace.emptied_by = loses_elements(a, b) ? first_or(incoming.emptied_by, id) : no_node;
      }
    }
    return true;
  }

  std::optional<Amplifier> result() const { return best_; }

 private:
  struct Trace {
    double drift = 0;
    NodeId emptied_by = no_node;  // the subtraction that left some elements no correct digit
  };

  static NodeId first_or(NodeId earlier, NodeId id) { return earlier == no_node ? id : earlier; }

  // For a float result. False once the error is past measuring.
  bool weigh(NodeId id, const Trace& incoming, double drift) {
    const Node& node = context_->node(id);
    const double factor = incoming.drift > 0 ? drift / incoming.drift : 0;
    // A root, a logarithm or a quotient of an element that has cancelled, though the tensor as a
    // whole had not.
    const bool blows_up = std::isinf(drift) || (node.role == Role::scale && factor > marked_factor);
    if (blows_up && incoming.emptied_by != no_node && (!best_ || !best_->subtracts)) {
      best_ = {incoming.emptied_by, true, 0};
      return false;
    }
    if (std::isinf(drift)) return false;
    if (factor <= (best_ ? best_->factor : marked_factor)) return true;
    best_ = {id, subtracts(node), factor, incoming.drift};
    // One that takes the error past the tolerance by itself leaves nothing to explain.
    return !best_->subtracts || factor < decisive_factor || drift <= context_->tolerance;
  }

  double drift(const Tensor& a, const Tensor& b) const {
    Backend& backend = *context_->reference.backend;
    const auto on_reference = [&](const Tensor& x) {
      return x.is_deferred() ? download_as_stored(x) : widened(backend, x).download();
    };
    return compare(*context_->threads, on_reference(a), on_reference(b), Masks::exempt).drift;
  }

  Trace worst_input(const Node& node, const OpResult& exact, const OpResult& perturbed,
                    double own_error) const {
    Trace worst{own_error};
    if (node.control != Control::none) return worst;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId id = node.inputs[index];
      if (id == no_value || context_->program->given(id) != nullptr) continue;
      // What a loop carries has no step of its own that could have measured it.
      const NodeId producer = context_->graph().values[id].producer;
      if (!exact.inputs[index] || !perturbed.inputs[index]) continue;
      const Trace trace = producer == no_node
                              ? Trace{drift(exact.inputs[index], perturbed.inputs[index])}
                              : errors_[id];
      worst = {std::max(worst.drift, trace.drift), first_or(worst.emptied_by, trace.emptied_by)};
    }
    return worst;
  }

  const RunContext* context_;
  std::vector<Trace> errors_;
  std::optional<Amplifier> best_;
};

}  // namespace

std::optional<Amplifier> find_amplifier(const RunContext& context, const Interpreter& before,
                                        const OpResult& op_result) {
  Tracker tracker(context);
  Interpreter exact = before;
  Interpreter perturbed = before;
  const OpNumerics numerics = context.target.numerics(before.next());
  // A narrow accumulator's error builds up by itself, and needs no subtraction to explain it.
  const bool builds_up = numerics.arithmetic.accumulator == Format::fp16;
  double own_error = builds_up ? 0 : traits(numerics.label.value_or(Format::fp32)).unit_roundoff();
  bool is_first = true;
  bool is_measurable = true;
  const auto evaluate = [&](const Interpreter& interpreter, const ExecutionMode& mode) {
    return is_first && &interpreter == &perturbed ? op_result : interpreter.evaluate(mode);
  };
  const auto observe = [&](const PairedStep& step) {
    if (step.reference && step.target && !step.reference->skipped && !step.target->skipped)
      is_measurable = tracker.observe(step.node, *step.reference, *step.target, own_error);
    own_error = 0;
    is_first = false;
  };
  Side exact_side{&exact, context.reference};
  Side perturbed_side{&perturbed, context.reference};
  // If the error makes an op fail, what was seen up to there stands.
  drive(*context.monitor, exact_side, perturbed_side, Parting::ends_run,
        {[&] { return !is_measurable; }, evaluate, observe});
  return tracker.result();
}

}  // namespace opdiff
