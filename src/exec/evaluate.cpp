#include "exec/evaluate.h"

#include <algorithm>
#include <cmath>

#include "core/heap_limit.h"
#include "core/text.h"
#include "exec/large/tiling.h"
#include "exec/op_frame.h"
#include "exec/quantised/products.h"
#include "exec/range_guard.h"
#include "tensor/large/deferred.h"
#include "tensor/large/host_kernels.h"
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
  Converter(const Graph& graph, const Node& node, const OpNumerics& numerics, Backend& backend,
            std::span<const Tensor> inputs)
      : graph_(&graph),
        node_(&node),
        numerics_(&numerics),
        backend_(&backend),
        real_(backend.real()) {
    const auto is_double = [&](ValueId id) {
      return id != no_value && graph.values[id].dtype == DType::f64;
    };
    if (!numerics.storage && (std::ranges::any_of(node.inputs, is_double) ||
                              std::ranges::any_of(node.outputs, is_double))) {
      real_ = DType::f64;
    }
    if (!numerics.quantised) kernels_ = HostKernels::of(backend);
    if (kernels_ != nullptr) slabs_ = slabs_for(graph, node, inputs);
  }

  Tensor operand(size_t index, const Tensor& x, OpResult& op_result) const {
    if (!is_float(x.dtype()) || x.list()) return widened(x.backend(), x);
    const bool wide = index < 32 && (numerics_->wide_inputs >> index & 1) != 0;
    if (node_->is_exact(index) || wide || is_quantised(node_->inputs[index]))
      return aligned(cast(x, real_).settled());
    // Rounding its result instead spares one Gather the conversion of a whole embedding table.
    if (index == 0 && node_->role == Role::move && !node_->quantises &&
        graph_->holds_floats(node_->outputs[0]))
      return x;
    const ValueId id = node_->inputs[index];
    const bool settles =
        node_->truncates && x.dtype() == DType::f64 && graph_->values[id].dtype != DType::f64;
    const Clipping place{true, index, format_for(id)};
    if (can_defer(x, place)) return deferred(x, place, op_result);
    return narrowed(settles ? settled_on_whole_numbers(x) : x, place, op_result).settled();
  }

  // Absent unless slabs spare it some memory.
  Tensor result_by_slabs(OpResult& op_result) const {
    if (!slabs_) return {};
    const Clipping place{false, 0, format_for(node_->outputs[0])};
    if (contains(place.format, format_of(real_)) && node_->kind != OpKind::softmax &&
        std::ranges::none_of(op_result.inputs, &Tensor::is_deferred))
      return {};
    const auto make = [node = node_, inputs = op_result.inputs](const Slab& slab) {
      Tensors parts = slab.of(inputs);
      for (Tensor& part : parts) part = part.settled();
      return node->lowering(Operands(parts)).tensors.at(0);
    };
    const auto before = [make, slabs = *slabs_, backend = backend_, real = real_] {
      Tensor whole(*backend, real, slabs.shape);
      slabs.for_each([&](const Slab& slab) { copy_into(slab.of(whole), cast(make(slab), real)); });
      return whole;
    };
    return narrowed_by_slabs(*slabs_, make, place, repeatable(before), op_result);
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
    if (graph_->holds_floats(id)) return float_result(x, {false, index, format_for(id)}, op_result);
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

  bool is_constant(const Clipping& place) const {
    return place.is_input && graph_->values[node_->inputs[place.index]].constant;
  }

  bool is_cut_to_fit(const Clipping& place) const {
    return numerics_->largest_constant && place.format == Format::fp16 && comes_from_file(place);
  }

  bool has_whole_range() const { return numerics_->overflows && numerics_->underflows; }

  static void note_loss(Clipping place, int64_t size, std::function<Tensor()> before,
                        OpResult& op_result) {
    if (place.loss.overflowed + place.loss.underflowed() == 0) return;
    place.size = size;
    place.before = std::move(before);
    op_result.clippings.push_back(std::move(place));
  }

  Tensor unrounded(const Tensor& x, const Clipping& place) const {
    // A double is rounded before it is cut to FP32, which would round twice and hide the loss.
    Tensor before = x.dtype() == DType::f64 ? x : cast(x, real_);
    if (!is_cut_to_fit(place)) return before;
    return finite_values_cut_to(numerics_->largest_constant.value_or(HUGE_VAL), before);
  }

  // Adds to the loss of `place`.
  Tensor rounded(const Tensor& before, Clipping& place) const {
    const Rounded after =
        round_to({place.format, numerics_->overflows, numerics_->underflows}, before);
    place.loss = merged(place.loss, after.loss);
    if (numerics_->headroom == 1 || is_constant(place)) return aligned(cast(after.tensor, real_));
    return overflowed_past(traits(place.format).largest / numerics_->headroom,
                           cast(after.tensor, real_));
  }

  Tensor narrowed(const Tensor& x, Clipping place, OpResult& op_result) const {
    const Tensor before = unrounded(x, place);
    Tensor after = rounded(before, place);
    note_loss(place, x.size(), [kept = before] { return kept; }, op_result);
    return after;
  }

  bool can_defer(const Tensor& x, const Clipping& place) const {
    const bool fits = contains(place.format, x.format());
    const bool is_ready = fits && x.dtype() == real_ && x.is_aligned() && !x.is_deferred();
    return x.size() >= least_deferred && !is_ready && x.stored().dtype() != DType::f64 &&
           (slabs_ || multiplies_in_tiles(*node_, place.index)) && !backend_->is_device() &&
           !numerics_->quantised && (fits || has_whole_range()) && !is_cut_to_fit(place) &&
           (numerics_->headroom == 1 || is_constant(place));
  }

  Tensor deferred(const Tensor& x, Clipping place, OpResult& op_result) const {
    // Nobody asks what a bound has lost.
    if (kernels_ != nullptr && !contains(place.format, x.format())) {
      const Tensor before = x.deferred(real_);
      place.loss = loss_in({place.format}, x.dtype() == DType::f32 ? x : before);
      note_loss(place, x.size(), [kept = before] { return kept; }, op_result);
    }
    return x.deferred(real_, place.format);
  }

  // For a call after the op has ended, when the backend may be set for another.
  std::function<Tensor()> repeatable(const std::function<Tensor()>& compute) const {
    Arithmetic arithmetic = backend_->arithmetic();
    arithmetic.largest_inner = nullptr;
    return [compute, arithmetic, backend = backend_] {
      const Arithmetic later = backend->arithmetic();
      backend->set_arithmetic(arithmetic);
      Tensor result = compute();
      backend->set_arithmetic(later);
      return result;
    };
  }

  Tensor narrowed_by_slabs(const Slabs& slabs, const std::function<Tensor(const Slab&)>& make,
                           Clipping place, std::function<Tensor()> before,
                           OpResult& op_result) const {
    const DType holder = traits(place.format).holder;
    const bool packs = real_ == DType::f32 && size_of(holder) == 2 && has_whole_range();
    const Tensor out(*backend_, packs ? holder : real_, slabs.shape);
    Format format = Format::fp64;
    slabs.for_each([&](const Slab& slab) {
      const Tensor part = rounded(unrounded(make(slab), place), place);
      if (part.shape() != slab.shape) throw std::logic_error("a slab of another shape");
      format = part.format();
      packs ? kernels_->pack(part.view(), slab.of(out).view()) : copy_into(slab.of(out), part);
    });
    note_loss(place, out.size(), std::move(before), op_result);
    return packs ? out.deferred(real_) : out.known_to_fit(format);
  }

  Tensor float_result(const Tensor& x, const Clipping& place, OpResult& op_result) const {
    if (kernels_ == nullptr || x.size() < least_in_slabs || !is_float(x.dtype()) ||
        contains(place.format, x.format()) || is_cut_to_fit(place) || numerics_->lifts_guards) {
      const Tensor whole = dense(narrowed(x, place, op_result));
      // Only a move can hand on a deferred tensor, and only what is packed should stay so.
      return whole.deferred_rounding() || real_ == DType::f64 ? whole.settled() : whole;
    }
    const auto before = [node = node_, inputs = op_result.inputs, index = place.index,
                         real = real_] {
      const Tensor again = node->lowering(Operands(inputs)).tensors[index];
      return again.dtype() == DType::f64 ? again : cast(again, real);
    };
    return narrowed_by_slabs(
        slabs_of(x), [&](const Slab& slab) { return slab.of(x); }, place, repeatable(before),
        op_result);
  }

  const Graph* graph_;
  const Node* node_;
  const OpNumerics* numerics_;
  Backend* backend_;
  DType real_;
  HostKernels* kernels_ = nullptr;
  std::optional<Slabs> slabs_;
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
  const Converter convert(graph, node, numerics, backend, inputs);
  OpResult op_result;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Tensor& x = inputs[index];
    op_result.inputs.push_back(x ? convert.operand(index, moved_to(backend, x), op_result) : x);
  }
  Arithmetic arithmetic = numerics.arithmetic;
  arithmetic.overflows = numerics.overflows;
  arithmetic.underflows = numerics.underflows;
  backend.set_arithmetic(arithmetic);
  if (Tensor result = convert.result_by_slabs(op_result)) {
    op_result.outputs = {std::move(result)};
    return op_result;
  }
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
