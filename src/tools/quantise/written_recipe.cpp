#include "tools/quantise/written_recipe.h"

#include "exec/quantised/operand.h"

namespace opdiff {
namespace {

// How a weight lies in its tensor.
struct WeightLayout {
  bool sums_last;
  bool activations_sum_last;
};

bool is_set(const Node& node, const char* attribute) {
  return node.attributes.contains(attribute) && node.attributes.at(attribute) != "0";
}

std::optional<WeightLayout> layout_of(const Node& node, const QuantisedOp& op) {
  if (op.weights.size() != 1 || op.weights[0] > 1) return std::nullopt;
  const bool is_second = op.weights[0] == 1;
  if (node.kind == OpKind::convolution && is_second) return WeightLayout{true, false};
  // A fused attention begins with such a product.
  if (node.kind != OpKind::matmul && !node.attributes.contains("qkv_hidden_sizes") &&
      !node.attributes.contains("mask_filter_value"))
    return std::nullopt;
  const bool first = !is_set(node, "transA");
  const bool second = is_set(node, "transB");
  return is_second ? WeightLayout{second, first} : WeightLayout{first, second};
}

StoredConstant stored_weight_of(const Tensor& weight, const Scheme& scheme, bool is_convolution,
                                bool sums_last) {
  const Tensor matrix =
      is_convolution ? reshape(weight, {weight.size(0), weight.size() / weight.size(0)}) : weight;
  const ProductOperand operand(matrix, sums_last);
  const CodesAndScales parts = operand.codes(scheme, operand.range());
  const int64_t summed = sums_last ? 1 : 0;
  const bool has_blocks = scheme.length != Scheme::all && scheme.length < matrix.size(summed);
  const auto parameter = [&](const Tensor& x) {
    if (scheme.is_per_tensor()) return entry(entry(x, 0, 0), 0, 0);
    return has_blocks ? x : entry(x, summed, 0);
  };
  // Runtimes fuse a convolution only with weights of its own shape.
  const Tensor codes = has_blocks ? parts.codes : reshape(parts.codes, weight.shape());
  StoredConstant stored{stored_codes(codes, scheme.element),
                        encoding_of(scheme.element),
                        parameter(parts.scales).download(),
                        std::nullopt,
                        has_blocks ? summed : 1 - summed,
                        has_blocks ? scheme.length : 0,
                        weight.shape()};
  if (traits(scheme.element).is_integer()) stored.zero = parameter(parts.zeros).download();
  return stored;
}

}  // namespace

std::string why_unwritable(const ConstantFolder& constants, NodeId id, const QuantisedOp& op) {
  const Node& node = constants.graph().nodes[id];
  const std::optional<WeightLayout> layout = layout_of(node, op);
  if (!layout) return fmt::format("opdiff writes no quantisers for {}", node.type);
  if (std::ranges::count(constants.graph().main.nodes, id) == 0)
    return "opdiff writes no quantisers inside a loop or a branch";
  const Tensor weight = constants.value(node.inputs[op.weights[0]]);
  if (!weight || weight.size() == 0 || (node.kind != OpKind::convolution && weight.rank() != 2))
    return "opdiff writes quantisers only for a weight that is one matrix";
  const std::optional<Scheme>& scheme = op.recipe.activations;
  if (scheme && !scheme->is_per_tensor() && (!layout->activations_sum_last || scheme->rows != 1))
    return "ONNX has no way to quantise its activations in these groups";
  return "";
}

Quantising quantisers_of(const ConstantFolder& constants, const Plan& plan) {
  Quantising quantising;
  for (const NodeId id : constants.graph().main.nodes) {
    if (!plan[id].quantised) continue;
    const QuantisedOp& op = *plan[id].quantised;
    const Node& node = constants.graph().nodes[id];
    const size_t index = op.weights[0];
    const bool sums_last = layout_of(node, op).value_or(WeightLayout()).sums_last;
    const Tensor weight = cast(constants.value(node.inputs[index]), DType::f32);
    if (op.recipe.weights) {
      quantising.constants[{id, index}] =
          stored_weight_of(weight, *op.recipe.weights, node.kind == OpKind::convolution, sums_last);
    }
    if (!op.recipe.activations) continue;
    TensorQuantiser& quantiser = quantising.tensors[{id, 1 - index}] = {*op.recipe.activations};
    if (op.ranges.contains(index)) quantiser.range = op.ranges.at(index);
    if (!quantiser.scheme.is_per_tensor()) quantiser.length = weight.size(sums_last ? 1 : 0);
  }
  return quantising;
}

}  // namespace opdiff
