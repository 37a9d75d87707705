#include "import/aten/formula.h"

#include <memory>

#include "tensor/primitives.h"

namespace opdiff::aten {
namespace {

Tensor in_arithmetic_type(const Tensor& x, DType declared, DType real) {
  return dense(is_float(declared) ? aligned(cast(x, real))
                                  : widened(x.backend(), cast(x, declared)));
}

Tensors evaluate(const Graph& graph, const std::vector<int>& readers, const Operands& in) {
  Backend& backend = in[0].backend();
  DType real = backend.real();
  for (const Tensor& x : in.all()) real = x.dtype() == DType::f64 ? DType::f64 : real;
  Tensors values(graph.values.size());
  for (size_t at = 0; at < graph.main.inputs.size(); ++at) values[graph.main.inputs[at]] = in[at];
  std::vector<int> left = readers;
  const auto read = [&](ValueId id) {
    const Value& value = graph.values[id];
    if (value.constant) return in_arithmetic_type({backend, *value.constant}, value.dtype, real);
    return --left[id] > 0 ? values[id] : std::exchange(values[id], {});
  };
  for (const Node& node : graph.nodes) {
    Tensors operands;
    for (const ValueId id : node.inputs) operands.push_back(read(id));
    const Tensors results = node.lowering(Operands(operands)).tensors;
    for (size_t at = 0; at < std::min(results.size(), node.outputs.size()); ++at) {
      const ValueId id = node.outputs[at];
      if (id != no_value && results[at])
        values[id] = in_arithmetic_type(results[at], graph.values[id].dtype, real);
    }
  }
  Tensors outputs;
  for (const ValueId id : graph.main.outputs)
    outputs.push_back(id == no_value ? Tensor() : read(id));
  return outputs;
}

}  // namespace

Lowering formula_lowering(Graph formula) {
  std::vector<int> readers(formula.values.size());
  for (const Node& node : formula.nodes) {
    if (!node.lowering) throw InputError("a formula holds \"{}\", which cannot run", node.name);
    for (const ValueId id : node.inputs) ++readers[id];
  }
  for (const ValueId id : formula.main.outputs) {
    if (id != no_value) ++readers[id];
  }
  return [graph = std::make_shared<const Graph>(std::move(formula)), readers](const Operands& in) {
    return evaluate(*graph, readers, in);
  };
}

}  // namespace opdiff::aten
