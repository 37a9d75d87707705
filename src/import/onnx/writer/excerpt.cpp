#include "import/onnx/writer/excerpt.h"

#include <set>

#include "import/onnx/graph_reader.h"
#include "import/onnx/node_order.h"
#include "import/onnx/types.h"
#include "import/onnx/writer/tensor_placer.h"

namespace opdiff::onnx {
namespace {

// From this version on, an initializer need not be an input too.
constexpr int64_t separate_initializers = 4;

// Replaces every name. Doc strings and most metadata are fields that our schema does not know.
class Anonymizer {
 public:
  std::string renamed(const std::string& name, const char* kind = "t") {
    if (name.empty()) return name;
    auto& names = names_[kind];
    return names.try_emplace(name, kind + std::to_string(names.size())).first->second;
  }

  void strip(GraphProto& graph) {
    graph.mutable_unknown_fields()->clear();
    graph.set_name("graph");
    graph.clear_value_info();
    for (ValueInfoProto& input : *graph.mutable_input()) strip(input);
    for (TensorProto& tensor : *graph.mutable_initializer()) strip(tensor);
    for (NodeProto& node : *graph.mutable_node()) strip(node);
    for (ValueInfoProto& output : *graph.mutable_output()) strip(output);
  }

 private:
  void strip(TensorProto& tensor) {
    tensor.mutable_unknown_fields()->clear();
    tensor.set_name(renamed(tensor.name()));
  }

  void strip(ValueInfoProto& info) {
    ValueInfoProto bare;
    bare.set_name(renamed(info.name()));
    const TensorTypeProto& given = info.type().tensor_type();
    TensorTypeProto& type = *bare.mutable_type()->mutable_tensor_type();
    type.set_elem_type(given.elem_type());
    if (given.has_shape()) type.mutable_shape();
    for (const DimensionProto& size : given.shape().dim()) {
      DimensionProto& dimension = *type.mutable_shape()->add_dim();
      if (size.has_dim_value()) dimension.set_dim_value(size.dim_value());
    }
    info = std::move(bare);
  }

  void strip(NodeProto& node) {
    node.mutable_unknown_fields()->clear();
    node.clear_doc_string();
    node.clear_metadata_props();
    node.set_name(renamed(name_of(node), "op"));
    for (std::string& input : *node.mutable_input()) input = renamed(input);
    for (std::string& output : *node.mutable_output()) output = renamed(output);
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      attribute.mutable_unknown_fields()->clear();
      if (attribute.has_t()) strip(*attribute.mutable_t());
      if (attribute.has_g()) strip(*attribute.mutable_g());
    }
  }

  std::map<std::string, std::map<std::string, std::string>> names_;
};

void describe_value(ValueInfoProto& info, const Value& value, const std::optional<Shape>& shape) {
  if (value.is_sequence) throw UnsupportedError("a cut at the sequence {}", value.name);
  info.set_name(value.name);
  TensorTypeProto& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(code_of(value.dtype, value.encoding));
  if (!shape) return;
  ShapeProto& sizes = *type.mutable_shape();
  for (const int64_t size : *shape) sizes.add_dim()->set_dim_value(size);
}

const NodeProto& proto_of(const Reading& reading, const Node& node) {
  const ValueId output = std::ranges::max(node.outputs);
  const std::string& name = reading.graph.values[output].name;
  return *std::ranges::find_if(reading.homes[output]->node(), [&](const NodeProto& proto) {
    return std::ranges::count(proto.output(), name) > 0;
  });
}

void name_nodes(const Graph& graph, const std::vector<NodeId>& ids, WrittenExcerpt& written) {
  for (const NodeId id : ids) {
    const Node& node = graph.nodes[id];
    written.ops[id] = node.name;
    for (const ValueId output : node.outputs) {
      if (output != no_value) written.values[output] = graph.values[output].name;
    }
    for (const Region& region : node.regions) name_nodes(graph, region.nodes, written);
  }
}

}  // namespace

WrittenExcerpt write_excerpt(Reading& reading, const Excerpt& excerpt) {
  const Graph& graph = reading.graph;
  TensorPlacer placer(reading.tensors, nullptr);
  WrittenExcerpt written;
  ModelProto model;
  model.set_ir_version(std::max(reading.model.ir_version(), separate_initializers));
  GraphProto& out = *model.mutable_graph();
  out.set_name("reduced");
  for (const auto& [id, array] : excerpt.inputs) {
    describe_value(*out.add_input(), graph.values[id], array.shape);
    written.values[id] = graph.values[id].name;
  }
  for (const auto& [id, array] : excerpt.constants) {
    TensorProto& tensor = *out.add_initializer();
    tensor.set_name(graph.values[id].name);
    placer.fill(tensor, array, graph.values[id].encoding);
  }
  std::set<std::string> domains;
  for (const NodeId id : excerpt.nodes) {
    NodeProto& node = *out.add_node() = proto_of(reading, graph.nodes[id]);
    placer.carry(node);
    domains.insert(node.domain());
  }
  for (const auto& [id, shape] : excerpt.outputs)
    describe_value(*out.add_output(), graph.values[id], shape);
  for (const OperatorSetProto& set : reading.model.opset_import()) {
    if (is_default(set.domain()) || domains.contains(set.domain())) *model.add_opset_import() = set;
  }
  name_nodes(graph, excerpt.nodes, written);
  if (excerpt.anonymous) {
    Anonymizer anonymizer;
    anonymizer.strip(out);
    for (auto& [id, name] : written.values) name = anonymizer.renamed(name);
    for (auto& [id, name] : written.ops) name = anonymizer.renamed(name, "op");
  }
  written.bytes = serialized(model);
  return written;
}

}  // namespace opdiff::onnx
