#include "import/onnx/writer/qdq.h"

#include <ranges>

#include "import/onnx/node_order.h"
#include "import/onnx/types.h"
#include "import/onnx/writer/newer_opset.h"
#include "import/onnx/writer/quantisers.h"

namespace opdiff::onnx {
namespace {

int64_t bytes_of_constants(const Graph& graph) {
  int64_t bytes = 0;
  for (const Value& value : graph.values) bytes += value.constant ? value.constant->bytes() : 0;
  return bytes;
}

template <class Items, class IsUnwanted>
void erase_where(Items& items, IsUnwanted is_unwanted) {
  items.erase(std::remove_if(items.begin(), items.end(), is_unwanted), items.end());
}

std::set<std::string> names_read_in(const GraphProto& graph) {
  std::set<std::string> read;
  for (const NodeProto& node : graph.node()) {
    for (std::string& name : names_read_by(node)) read.insert(std::move(name));
  }
  return read;
}

// Drops what the source needed, and the new graph does not.
void drop_orphans(const GraphProto& source, GraphProto& out) {
  const std::set<std::string> was_read = names_read_in(source);
  std::set<std::string> needed;
  for (const ValueInfoProto& output : out.output()) needed.insert(output.name());
  const auto is_orphan = [&](const std::string& name) {
    return was_read.contains(name) && !needed.contains(name);
  };
  for (NodeProto& node : std::views::reverse(*out.mutable_node())) {
    if (std::ranges::all_of(node.output(), is_orphan)) node.Clear();
    for (std::string& name : names_read_by(node)) needed.insert(std::move(name));
  }
  erase_where(*out.mutable_node(), [](const NodeProto& node) { return !node.has_op_type(); });
  std::set<std::string> dropped;
  erase_where(*out.mutable_initializer(), [&](const TensorProto& tensor) {
    return is_orphan(tensor.name()) && dropped.insert(tensor.name()).second;
  });
  erase_where(*out.mutable_input(),
              [&](const ValueInfoProto& x) { return dropped.contains(x.name()); });
  erase_where(*out.mutable_value_info(),
              [&](const ValueInfoProto& x) { return is_orphan(x.name()); });
}

class QdqWriter {
 public:
  QdqWriter(Reading& reading, const Quantising& quantising, const Destination& destination,
            GraphProto& out)
      : reading_(&reading),
        graph_(&reading.graph),
        quantising_(&quantising),
        out_(&out),
        placer_(reading.tensors,
                bytes_of_constants(*graph_) > destination.most_bytes ? &destination : nullptr),
        builder_(out, placer_, taken_) {
    for (const Value& value : graph_->values) taken_.insert(value.name);
    for (const Node& node : graph_->nodes) taken_.insert(node.name);
  }

  void write(int64_t opset) {
    const GraphProto& source = reading_->model.graph();
    out_->clear_node();
    for (const NodeProto* node : nodes_in_order(source)) add_node(*node, opset);
    drop_orphans(source, *out_);
    for (TensorProto& tensor : *out_->mutable_initializer()) {
      if (graph_->find(tensor.name())) placer_.carry(tensor);
    }
    for (SparseTensorProto& sparse : *out_->mutable_sparse_initializer()) placer_.carry(sparse);
  }

 private:
  void add_node(NodeProto node, int64_t opset) {
    const auto named = std::ranges::find_if_not(node.output(), &std::string::empty);
    const std::optional<ValueId> first =
        named == node.output().end() ? std::nullopt : graph_->find(*named);
    const NodeId id = first ? graph_->values[*first].producer : no_node;
    for (int index = 0; id != no_node && index < node.input_size(); ++index)
      node.set_input(index, input_for({id, index}, node.input(index)));

    // An output keeps its name, and the ops that read it get what its op made.
    ValueIds quantised_outputs;
    for (std::string& name : *node.mutable_output()) {
      const ValueId value = graph_->find(name).value_or(no_value);
      if (!quantising_->tensors.contains({no_node, value})) continue;
      if (node.name().empty()) node.set_name(graph_->nodes[id].name);
      builder_.set_stem(name);
      name = renamed_[graph_->values[value].name] = builder_.fresh("exact");
      quantised_outputs.push_back(value);
    }
    placer_.carry(node);
    add_in_newer_opset(std::move(node), reading_->opset, opset, builder_);
    for (const ValueId value : quantised_outputs) {
      round_trip(value, quantising_->tensors.at({no_node, value}));
      builder_.last().set_output(0, graph_->values[value].name);
    }
  }

  std::string current_name(const std::string& name) const {
    return renamed_.contains(name) ? renamed_.at(name) : name;
  }

  std::string input_for(const Edge& edge, const std::string& name) {
    const ValueId value = graph_->find(name).value_or(no_value);
    if (quantising_->constants.contains(edge)) {
      builder_.set_stem(name);
      return in_type_of(value, add_dequantised(quantising_->constants.at(edge), builder_));
    }
    if (!quantising_->tensors.contains(edge)) return current_name(name);
    const TensorQuantiser& quantiser = quantising_->tensors.at(edge);
    for (const auto& [known, result] : round_trips_[value]) {
      if (known == quantiser) return result;
    }
    return round_trips_[value].emplace_back(quantiser, round_trip(value, quantiser)).second;
  }

  // Scales of 16 bits would be too coarse, and too narrow.
  std::string round_trip(ValueId id, const TensorQuantiser& quantiser) {
    const Value& value = graph_->values[id];
    builder_.set_stem(value.name);
    std::string x = current_name(value.name);
    if (value.dtype != DType::f32) x = builder_.op("Cast", {x}, {{"to", code_of(DType::f32)}});
    return in_type_of(id, add_round_trip(x, quantiser, builder_));
  }

  std::string in_type_of(ValueId id, const std::string& single) {
    const DType type = graph_->values[id].dtype;
    return type == DType::f32 ? single : builder_.op("Cast", {single}, {{"to", code_of(type)}});
  }

  Reading* reading_;
  const Graph* graph_;
  const Quantising* quantising_;
  GraphProto* out_;
  TensorPlacer placer_;
  std::set<std::string> taken_;
  NodeBuilder builder_;
  std::map<std::string, std::string> renamed_;
  std::map<ValueId, std::vector<std::pair<TensorQuantiser, std::string>>> round_trips_;
};

}  // namespace

void write_qdq(Reading& reading, const Quantising& quantising, const Destination& destination) {
  const auto require_outside = [&](const auto& edges) {
    for (const auto& [edge, form] : edges) {
      if (edge.first != no_node && std::ranges::count(reading.graph.main.nodes, edge.first) == 0)
        throw UnsupportedError("opdiff writes no quantisers inside a loop or a branch");
    }
  };
  require_outside(quantising.constants);
  require_outside(quantising.tensors);

  ModelProto model = reading.model;
  const int64_t opset = std::max(reading.opset, opset_for(quantising));
  for (OperatorSetProto& set : *model.mutable_opset_import()) {
    if (set.domain().empty() || set.domain() == "ai.onnx") set.set_version(opset);
  }
  model.set_ir_version(std::max(model.ir_version(), ir_version_for(opset)));
  QdqWriter(reading, quantising, destination, *model.mutable_graph()).write(opset);
  *destination.model << serialized(model);
}

}  // namespace opdiff::onnx
