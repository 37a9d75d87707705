#include "compare/parts/part_map.h"

#include <algorithm>

#include "compare/parts/assembly.h"

namespace opdiff {
namespace {

// Such as the value that a Pad adds.
constexpr size_t pad_value = 2;

Tensors run_on_labels(const Node& node, Tensors operands) {
  if (node.kind == OpKind::pad && operands.size() > pad_value && operands[pad_value])
    operands[pad_value] = cast(operands[pad_value], DType::f64);
  return node.lowering(Operands(operands)).tensors;
}

}  // namespace

PartMap::PartMap(const Program& program)
    : program_(&program), readers_(readers_toward_outputs(program)) {}

void PartMap::follow(NodeId id, const OpResult& op_result, Backend& backend) {
  const Node& node = program_->graph().nodes[id];
  const auto is_wanted = [&](ValueId value) { return value != no_value && readers_[value] > 0; };
  if (op_result.outputs.empty() || std::ranges::none_of(node.outputs, is_wanted)) return;
  if (node.control == Control::branch) return leave_branch(node);
  const Handling handling = handling_of(node);
  Tensors results;
  if (node.is_one_of({OpKind::sigmoid, OpKind::softmax}) && op_result.outputs[0]) {
    results = {
        add_part({.value = node.outputs[0], .is_probability = true}, op_result.outputs[0].shape(),
                 node.kind == OpKind::softmax ? std::optional(node.rows) : std::nullopt, backend)};
  } else if (handling != Handling::computes) {
    results =
        handling == Handling::joins ? joined(node, op_result, backend) : handed_on(node, op_result);
    // What a quantiser reads is judged too, before its flips are forgiven.
    for (const size_t index : data_operands(program_->graph(), node)) {
      if (!node.quantises) release(node.inputs[index]);
    }
  }
  for (size_t index = 0; index < std::min(results.size(), node.outputs.size()); ++index) {
    const Tensor& labels = results[index];
    if (is_wanted(node.outputs[index]) && labels && labels.dtype() == DType::f64 &&
        labels.shape() == op_result.outputs[index].shape())
      labels_[node.outputs[index]] = labels;
  }
}

// Of the two results that a link could hand out, only the one that was computed has labels.
void PartMap::leave_branch(const Node& node) {
  for (const Link link : links_of(node)) {
    const bool is_inner = std::ranges::any_of(node.regions, [&](const Region& region) {
      return std::ranges::count(region.nodes, program_->graph().values[link.from].producer) > 0;
    });
    if (is_inner && labels_.contains(link.from)) labels_[link.to] = labels_.at(link.from);
  }
}

Tensor PartMap::labels_of(ValueId id) const {
  return labels_.contains(id) ? labels_.at(id) : Tensor();
}

std::optional<size_t> PartMap::part_of(double label) const {
  const bool is_label = label >= least_label && label < static_cast<double>(end_label_);
  if (!is_label) return std::nullopt;
  return std::ranges::upper_bound(parts_, static_cast<int64_t>(label), {}, &Part::first_label) -
         parts_.begin() - 1;
}

Tensor PartMap::add_part(Part part, const Shape& shape, std::optional<Rows> rows,
                         Backend& backend) {
  Shape one_for_each_row(shape.size(), 1);
  if (rows && !shape.empty()) {
    const int64_t axis = resolve_axis(rows->axis, std::ssize(shape));
    one_for_each_row = shape;
    std::fill(one_for_each_row.begin() + axis,
              rows->takes_later_axes ? one_for_each_row.end() : one_for_each_row.begin() + axis + 1,
              1);
  }
  part.first_label = end_label_;
  part.has_rows = rows.has_value();
  parts_.push_back(part);
  const Array labels = generate_array(DType::f64, one_for_each_row,
                                      [&](int64_t row) { return part.first_label + row; });
  end_label_ += std::max<int64_t>(labels.size(), 1);
  return broadcast_to({backend, labels}, shape);
}

Tensors PartMap::joined(const Node& node, const OpResult& op_result, Backend& backend) {
  const Graph& graph = program_->graph();
  Tensors operands = op_result.inputs;
  if (joins_like_entries(*program_, node, operands, op_result.outputs[0].shape())) return {};
  for (const size_t index : data_operands(graph, node)) {
    // TensorFlow's axis, among operands that are integers too.
    if (node.kind == OpKind::concat && operands[index].rank() == 0) continue;
    const ValueId id = node.inputs[index];
    const Value& origin = graph.values[origin_of(*program_, id)];
    const bool is_fixed = origin.constant || (origin.producer != no_node &&
                                              graph.nodes[origin.producer].kind == OpKind::fill);
    operands[index] = labels_.contains(id)
                          ? labels_.at(id)
                          : add_part({.value = id, .is_fixed = is_fixed}, operands[index].shape(),
                                     std::nullopt, backend);
  }
  return run_on_labels(node, std::move(operands));
}

Tensors PartMap::handed_on(const Node& node, const OpResult& op_result) const {
  const Handling handling = handling_of(node);
  Tensors operands = op_result.inputs;
  for (const size_t index : data_operands(program_->graph(), node)) {
    const Tensor labels = labels_of(node.inputs[index]);
    if (!labels || (handling == Handling::picks && !is_one_part(labels))) continue;
    if (handling == Handling::converts || node.merges) return {labels};
    operands[index] = labels;
    return run_on_labels(node, std::move(operands));
  }
  return {};
}

// The largest of several parts' labels would not be that of the largest value.
bool PartMap::is_one_part(const Tensor& labels) const {
  if (labels.size() == 0) return false;
  const auto part_at = [&](Reduce end) {
    return part_of(reduce_axis(end, reshape(labels, {labels.size()}), 0).download().at<double>(0));
  };
  return part_at(Reduce::minimum) == part_at(Reduce::maximum);
}

void PartMap::release(ValueId id) {
  if (--readers_[id] == 0) labels_.erase(id);
}

}  // namespace opdiff
