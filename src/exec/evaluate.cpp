#include "exec/evaluate.h"

#include <algorithm>
#include <cmath>

#include "core/heap_limit.h"
#include "core/text.h"
#include "exec/op_frame.h"
#include "exec/quantised/products.h"
#include "exec/range_guard.h"
#include "tensor/primitives.h"

namespace opdiff {
namespace {

// A model's constants have only FP32's digits, so a value that its author meant to be whole comes
// out a hair off in FP64: T5 picks a bucket by log(2) / log(16) * 8, which gives 1.999999995.
// Truncating that would make the reference the side that is wrong.
Tensor settled_on_whole_numbers(const Tensor& x) {
  // Beyond this, FP32's rounding is no hair, and a flip is the target's fault.
  const Tensor small = binary(Binary::less, unary(Unary::abs, x), scalar_like(x, 65536));
  const Tensor single = round_to({Format::fp32, false, false}, x).tensor;
  const Tensor whole = binary(Binary::equal, single, unary(Unary::floor, single));
  return select(binary(Binary::minimum, small, whole), single, x);
}

Tensor overflowed_past(double limit, const Tensor& x) {
  const Tensor past = binary(Binary::less, scalar_like(x, limit), unary(Unary::abs, x));
  return select(past, binary(Binary::multiply, x, scalar_like(x, HUGE_VAL)), x);
}

Tensor finite_values_cut_to(double limit, const Tensor& x) {
  const Tensor raised = binary(Binary::maximum, x, scalar_like(x, -limit));
  return select(binary(Binary::less, unary(Unary::abs, x), scalar_like(x, HUGE_VAL)),
                binary(Binary::minimum, raised, scalar_like(x, limit)), x);
}

class Converter {
 public:
  Converter(const Graph& graph, const Node& node, const OpNumerics& numerics, Backend& backend)
      : graph_(&graph), node_(&node), numerics_(&numerics), real_(backend.real()) {
    const auto is_double = [&](ValueId id) {
      return id != no_value && graph.values[id].dtype == DType::f64;
    };
    if (!numerics.storage && (std::ranges::any_of(node.inputs, is_double) ||
                              std::ranges::any_of(node.outputs, is_double))) {
      real_ = DType::f64;
    }
  }

  Tensor operand(size_t index, const Tensor& x, OpResult& op_result) const {
    if (!is_float(x.dtype()) || x.list()) return widened(x.backend(), x);
    const bool wide = index < 32 && (numerics_->wide_inputs >> index & 1) != 0;
    if (node_->is_exact(index) || wide || is_quantised(node_->inputs[index]))
      return aligned(cast(x, real_));
    // Rounding its result instead spares one Gather the conversion of a whole embedding table.
    if (index == 0 && node_->role == Role::move && !node_->quantises &&
        graph_->holds_floats(node_->outputs[0]))
      return x;
    const ValueId id = node_->inputs[index];
    const bool settles =
        node_->truncates && x.dtype() == DType::f64 && graph_->values[id].dtype != DType::f64;
    return narrowed(settles ? settled_on_whole_numbers(x) : x, {true, index, format_for(id)},
                    op_result);
  }

  Tensor result(size_t index, const Tensor& x, OpResult& op_result) const {
    const ValueId id = node_->outputs[index];
    if (x.is_dead() || x.list()) return x;
    if (graph_->holds_floats(id) && (index >= node_->first_exact_output || is_quantised(id))) {
      // A policy leaves no doubles, and a bound must know that.
      const bool is_cut = numerics_->storage.value_or(Format::fp64) != Format::fp64 &&
                          graph_->values[id].dtype == DType::f64 && is_float(x.dtype());
      return dense(cast(is_cut ? round_to({Format::fp32}, x).tensor : x, real_));
    }
    if (graph_->holds_floats(id))
      return dense(narrowed(x, {false, index, format_for(id)}, op_result));
    // The way through the declared type makes integers wrap as they would there.
    return widened(x.backend(), cast(x, graph_->values[id].dtype));
  }

 private:
  bool is_quantised(ValueId id) const { return graph_->values[id].encoding.has_value(); }

  // A move rounds its result and not its operand, and a fill has its value in an attribute.
  bool comes_from_file(const Clipping& place) const {
    if (place.is_input) return graph_->values[node_->inputs[place.index]].constant.has_value();
    return node_->kind == OpKind::fill ||
           (node_->role == Role::move && graph_->values[node_->inputs[0]].constant);
  }

  Format format_for(ValueId id) const {
    return numerics_->storage.value_or(format_of(graph_->values[id].dtype));
  }

  Tensor narrowed(const Tensor& x, Clipping place, OpResult& op_result) const {
    // A double is rounded before it is cut to FP32, which would round twice and hide the loss.
    Tensor before = x.dtype() == DType::f64 ? x : cast(x, real_);
    if (numerics_->largest_constant && place.format == Format::fp16 && comes_from_file(place))
      before = finite_values_cut_to(*numerics_->largest_constant, before);
    const Rounded rounded =
        round_to({place.format, numerics_->overflows, numerics_->underflows}, before);
    place.size = x.size();
    place.before = [before] { return before; };
    place.loss = rounded.loss;
    if (place.loss.overflowed + place.loss.underflowed() > 0) op_result.clippings.push_back(place);
    const bool is_constant = place.is_input && graph_->values[node_->inputs[place.index]].constant;
    if (numerics_->headroom == 1 || is_constant) return aligned(cast(rounded.tensor, real_));
    return overflowed_past(traits(place.format).largest / numerics_->headroom,
                           cast(rounded.tensor, real_));
  }

  const Graph* graph_;
  const Node* node_;
  const OpNumerics* numerics_;
  DType real_;
};

Tensors compute_quantised(const Node& node, const QuantisedOp& op, Backend& backend,
                          Tensors inputs) {
  for (const auto& [index, change] : op.inputs) inputs[index] = change(inputs[index]);
  for (const size_t index : op.weights)
    inputs[index] = inputs[index].as_weight(static_cast<uint8_t>(index));
  QuantisedProducts products(op, inputs);
  const Arithmetic own = backend.arithmetic();
  // The backend must not keep the rule, however the op ends.
  const auto restore = [&](Backend* changed) { changed->set_arithmetic(own); };
  const std::unique_ptr<Backend, decltype(restore)> guard(&backend, restore);
  Arithmetic arithmetic = own;
  arithmetic.rule = &products;
  backend.set_arithmetic(arithmetic);
  Tensors results = node.lowering(Operands(inputs)).tensors;
  if (op.result) results[0] = op.result(results[0]);
  return results;
}

// Halves what a GPU holds, and what it sends to the host.
Tensor packed_on_device(const Tensor& x) {
  if (!x || x.list() || !x.backend().is_device() || x.dtype() != DType::f32 || x.is_deferred() ||
      (x.format() != Format::fp16 && x.format() != Format::bf16))
    return x;
  return cast(x, traits(x.format()).holder).deferred(DType::f32);
}

OpResult convert_and_compute(const Graph& graph, const Node& node, const OpNumerics& numerics,
                             Backend& backend, std::span<const Tensor> inputs) {
  const Converter convert(graph, node, numerics, backend);
  OpResult op_result;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Tensor& x = inputs[index];
    op_result.inputs.push_back(x ? convert.operand(index, moved_to(backend, x), op_result) : x);
  }
  Arithmetic arithmetic = numerics.arithmetic;
  arithmetic.overflows = numerics.overflows;
  arithmetic.underflows = numerics.underflows;
  backend.set_arithmetic(arithmetic);
  Tensors results = numerics.quantised
                        ? compute_quantised(node, *numerics.quantised, backend, op_result.inputs)
                        : node.lowering(Operands(op_result.inputs)).tensors;
  const std::optional<size_t> limited =
      numerics.lifts_guards ? limited_operand(graph, node) : std::nullopt;
  if (limited) results[0] = with_guard_lifted(op_result.inputs[*limited], results[0]);
  op_result.outputs.resize(node.outputs.size());
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (node.outputs[index] == no_value) continue;
    if (index >= results.size() || (!results[index] && !results[index].is_dead()))
      throw OpError("it has no output {}", index);
    op_result.outputs[index] =
        packed_on_device(convert.result(index, std::exchange(results[index], {}), op_result));
  }
  return op_result;
}

}  // namespace

OpResult evaluate_op(const Graph& graph, const Node& node, const OpNumerics& numerics,
                     Backend& backend, std::span<const Tensor> inputs) {
  OpResult op_result;
  try {
    const HeapLimit limit(backend.room());
    run_op(node.name.c_str(), node.type.c_str(),
           [&] { op_result = convert_and_compute(graph, node, numerics, backend, inputs); });
  } catch (const HeapRefusal& refusal) {
    throw LimitError("it needs {} of memory, and --max-memory leaves {}",
                     byte_count(static_cast<int64_t>(std::min<uint64_t>(refusal.bytes, INT64_MAX))),
                     byte_count(std::max<int64_t>(backend.room(), 0)));
  } catch (const std::length_error&) {
    throw LimitError("it needs more memory than any machine has");
  }
  return op_result;
}

}  // namespace opdiff
