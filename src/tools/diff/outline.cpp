#include "tools/diff/outline.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/file_mapping.h"
#include "core/hash.h"

namespace opdiff {
namespace {

uint64_t hash_of_data(const Array& array) {
  uint64_t hash = hash_of(
      {reinterpret_cast<const char*>(array.data.get()), static_cast<size_t>(array.bytes())});
  if (array.bytes() >= 1 << 16) release_pages(array.data, array.bytes());
  for (const int64_t size : array.shape) hash = mix(hash, size);
  return mix(hash, static_cast<uint64_t>(array.dtype));
}

class Outliner {
 public:
  explicit Outliner(const Graph& graph) : graph_(&graph), operands_(graph.values.size()) {
    for (size_t id = 0; id < operands_.size(); ++id) {
      const Value& value = graph.values[id];
      if (value.constant)
        operands_[id] = {.constant = &value, .weights = hash_of_data(*value.constant)};
    }
    for (const ValueId id : graph.main.inputs) add_input(id);
    add_region(graph.main);
    // TensorFlow's outputs follow from the structure, which is compared anyway.
    for (size_t at = 0; graph.framework == Framework::onnx && at < graph.main.outputs.size();
         ++at) {
      const size_t item = operands_[graph.main.outputs[at]].item;
      if (item != no_item) outline.items[item].attributes["graph output"] = std::to_string(at);
    }
  }

  Outline outline;

 private:
  Outline::Operand operand(ValueId id) const {
    return id == no_value ? Outline::Operand() : operands_[id];
  }

  void add(Outline::Item item, const ValueIds& outputs) {
    const size_t index = outline.items.size();
    for (size_t input = 0; input < item.inputs.size(); ++input) {
      const size_t source = item.inputs[input].item;
      if (source != no_item) outline.items[source].readers.push_back({index, input});
    }
    for (size_t output = 0; output < outputs.size(); ++output) {
      if (outputs[output] == no_value) continue;
      operands_[outputs[output]] = {index, output};
      const Value& value = graph_->values[outputs[output]];
      if (output == 0 && !is_float(value.dtype)) item.attributes["dtype"] = name_of(value.dtype);
    }
    outline.items.push_back(std::move(item));
  }

  void add_input(ValueId id) {
    const Value& value = graph_->values[id];
    if (value.constant && !value.is_variable) return;
    Outline::Item item{value.name, value.is_variable ? "variable" : "input"};
    if (is_float(value.dtype)) item.precision = format_of(value.dtype);
    if (value.constant) item.inputs.push_back(operands_[id]);
    if (value.shape) {
      Dimensions sizes = *value.shape;
      for (Dimension& size : sizes) size.symbol.clear();
      item.attributes["shape"] = to_string(sizes);
    }
    add(std::move(item), {id});
  }

  void add_region(const Region& region) {
    for (const NodeId id : region.nodes) add_node(graph_->nodes[id]);
  }

  void add_node(const Node& node) {
    const std::vector<Link> links = links_of(node);
    for (const Link link : links) {
      if (std::ranges::count(node.inputs, link.from) > 0) operands_[link.to] = operands_[link.from];
    }
    ValueIds inputs = node.inputs;
    for (const Region& region : node.regions) {
      add_region(region);
      inputs.insert(inputs.end(), region.outputs.begin(), region.outputs.end());
    }
    if (node.implied && node.control != Control::none) {
      for (size_t at = links.size(); at-- > 0;) {
        if (graph_->values[links[at].to].producer != no_node)
          operands_[links[at].to] = operands_[links[at].from];
      }
      return;
    }
    const bool converts = node.kind == OpKind::cast && inputs.size() == 1 &&
                          node.outputs.size() == 1 && graph_->holds_floats(inputs[0]) &&
                          graph_->holds_floats(node.outputs[0]);
    if (converts)
      outline.casts.push_back({&node, operands_[inputs[0]], graph_->values[node.outputs[0]].dtype});
    if (converts || node.implied) {
      operands_[node.outputs[0]] = operands_[inputs[0]];
      return;
    }
    Outline::Item item{node.name, node.type, node.source, declared_format(*graph_, node),
                       node.attributes};
    for (const ValueId input : inputs) item.inputs.push_back(operand(input));
    add(std::move(item), node.outputs);
  }

  const Graph* graph_;
  std::vector<Outline::Operand> operands_;  // for each value
};

}  // namespace

Outline outline_of(const Graph& graph) { return std::move(Outliner(graph).outline); }

}  // namespace opdiff
