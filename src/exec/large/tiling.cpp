#include "exec/large/tiling.h"

#include <algorithm>

namespace opdiff {
namespace {

bool works_by_element(const Node& node, std::span<const Tensor> inputs) {
  using enum OpKind;
  // TensorFlow's first Select, and ONNX's first arithmetic, broadcast along other axes.
  if (node.kind == select) return inputs[0] && inputs[0].rank() != 1;
  return !node.attributes.contains("axis") &&
         node.is_one_of(
             {add, subtract, multiply, divide, power, square, exp, erf, relu, sigmoid, tanh});
}

}  // namespace

bool multiplies_in_tiles(const Node& node, size_t input) {
  using enum OpKind;
  return node.kind == convolution ? input == 1 : node.is_one_of({matmul, compound_matmul, einsum});
}

std::optional<Slabs> slabs_for(const Graph& graph, const Node& node,
                               std::span<const Tensor> inputs) {
  // The ops of a tape give their results the shapes that it recorded.
  if (graph.framework == Framework::pytorch) return std::nullopt;
  const auto is_large = [](const Tensor& x) { return x && x.size() >= least_in_slabs; };
  const auto large = std::ranges::find_if(inputs, is_large);
  if (large == inputs.end() || node.outputs.size() != 1 || !graph.holds_floats(node.outputs[0]) ||
      graph.values[node.outputs[0]].encoding || node.first_exact_output == 0)
    return std::nullopt;
  const Shape& shape = large->shape();
  const auto fits = [&](const Tensor& x) {
    return !x || (x.rank() <= large->rank() &&
                  std::equal(x.shape().rbegin(), x.shape().rend(), shape.rbegin(),
                             [](int64_t own, int64_t whole) { return own == 1 || own == whole; }));
  };
  if (!std::ranges::all_of(inputs, fits)) return std::nullopt;
  if (works_by_element(node, inputs)) return slabs_of(*large);
  const int64_t axis = node.rows.axis < 0 ? node.rows.axis + large->rank() : node.rows.axis;
  if (node.kind != OpKind::softmax || axis < 0 || axis >= large->rank()) return std::nullopt;
  return Slabs{shape, axis};
}

}  // namespace opdiff
