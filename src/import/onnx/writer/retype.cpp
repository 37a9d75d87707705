#include "import/onnx/writer/retype.h"

#include <ranges>
#include <set>

#include "core/text.h"
#include "import/onnx/node_order.h"
#include "import/onnx/types.h"
#include "import/onnx/writer/tensor_placer.h"

namespace opdiff::onnx {
namespace {

constexpr int integer_attribute = 2;
constexpr int tensor_attribute = 4;

AttributeProto& attribute_of(NodeProto& node, const char* name, int type) {
  auto& all = *node.mutable_attribute();
  const auto found = std::ranges::find(all, name, &AttributeProto::name);
  AttributeProto& attribute = found == all.end() ? *all.Add() : *found;
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

// It was read as a Loop and some implied nodes, whose inputs are not in the file's order.
bool is_iteration(const Node& node) { return node.type == "Scan" || node.type == "SequenceMap"; }

// The values whose name must keep its type: a graph's inputs and outputs, and what an op that
// opdiff lacks may read from inside its own graphs.
std::vector<bool> boundary_of(const Graph& graph, const Retyping& retyping) {
  std::vector<bool> boundary(graph.values.size());
  const auto mark = [&](const ValueIds& ids) {
    for (const ValueId id : ids) {
      if (id != no_value) boundary[id] = true;
    }
  };
  mark(graph.main.inputs);
  mark(graph.main.outputs);
  mark(retyping.fed);
  for (const auto& [name, id] : retyping.outputs) boundary[id] = true;
  for (const Node& node : graph.nodes) {
    if (!node.unsupported.empty()) mark(node.inputs);
    if (is_iteration(node)) mark(node.inputs);
    for (const Region& region : node.regions) mark(region.outputs);
  }
  return boundary;
}

// A constant is stored in the type that all its readers want, if there is one.
std::vector<DType> stored_types(const Graph& graph, const Retyping& retyping,
                                const std::vector<bool>& boundary) {
  std::vector<std::set<DType>> wanted(graph.values.size());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const ValueIds& inputs = graph.nodes[id].inputs;
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (inputs[index] != no_value)
        wanted[inputs[index]].insert(retyping.wanted(graph, id, index));
    }
  }
  std::vector<DType> types;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const bool converts = graph.values[id].constant && !boundary[id] && wanted[id].size() == 1;
    types.push_back(converts ? *wanted[id].begin() : retyping.stored(graph, id));
  }
  return types;
}

class Retyper {
 public:
  Retyper(Reading& reading, const Retyping& retyping, const Destination& destination)
      : graph_(&reading.graph),
        retyping_(&retyping),
        boundary_(boundary_of(*graph_, retyping)),
        stored_(stored_types(*graph_, retyping, boundary_)),
        placer_(reading.tensors,
                size_in(reading) > destination.most_bytes ? &destination : nullptr) {
    for (ValueId id = 0; id < std::ssize(graph_->values); ++id) {
      ids_[{reading.homes[id], graph_->values[id].name}] = id;
      taken_.insert(names_.emplace_back(graph_->values[id].name));
    }
    for (const Node& node : graph_->nodes) taken_.insert(node.name);
  }

  // `out` starts as a copy of `source`.
  void rewrite(const GraphProto& source, GraphProto& out) {
    scopes_.push_back({&out});
    out.clear_node();
    for (TensorProto& tensor : *out.mutable_initializer()) {
      const ValueId id = ids_.at({&source, tensor.name()});
      if (scopes_.size() == 1) {
        const std::optional<Array>& constant = graph_->values[id].constant;
        placer_.postpone(tensor, constant && is_changed(id) ? &*constant : nullptr, stored_[id]);
        continue;
      }
      const std::optional<Array> data = converted(id);
      data ? placer_.fill(tensor, *data) : placer_.carry(tensor);
    }
    for (SparseTensorProto& sparse : *out.mutable_sparse_initializer()) placer_.carry(sparse);
    for (const NodeProto* node : nodes_in_order(source)) add_node(source, *node);
    for (ValueInfoProto& info : *out.mutable_value_info()) {
      const auto found = ids_.find({&source, info.name()});
      if (found == ids_.end() || boundary_[found->second] || !is_changed(found->second)) continue;
      info.mutable_type()->mutable_tensor_type()->set_elem_type(code_of(stored_[found->second]));
    }
    scopes_.pop_back();
  }

  void write(ModelProto model, std::ostream& out) const { placer_.write(std::move(model), out); }

 private:
  struct Scope {
    GraphProto* out;
    std::map<std::pair<ValueId, DType>, std::string> casts;
  };

  int64_t size_in(const Reading& reading) const {
    auto bytes = static_cast<int64_t>(reading.model.ByteSizeLong());
    for (size_t id = 0; id < stored_.size(); ++id) {
      const std::optional<Array>& constant = graph_->values[id].constant;
      if (constant) bytes += constant->size() * size_of(stored_[id]);
    }
    return bytes;
  }

  bool is_changed(ValueId id) const { return stored_[id] != graph_->values[id].dtype; }

  std::optional<Array> converted(ValueId id) const {
    const std::optional<Array>& constant = graph_->values[id].constant;
    if (!constant || !is_changed(id)) return std::nullopt;
    return convert_array(*constant, stored_[id]);
  }

  std::string fresh(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  std::string fresh_twin(ValueId id, DType type) {
    return fresh(fmt::format("{}_{}", graph_->values[id].name, name_of(format_of(type))));
  }

  std::string add_cast(ValueId id, DType type, const std::string& name) {
    NodeProto& cast = *scopes_.back().out->add_node();
    cast.set_name(fresh(name + "_cast"));
    cast.set_op_type("Cast");
    cast.add_input(names_[id]);
    cast.add_output(name);
    attribute_of(cast, "to", integer_attribute).set_i(code_of(type));
    return scopes_.back().casts[{id, type}] = name;
  }

  std::string read_as(ValueId id, DType type) {
    if (stored_[id] == type) return names_[id];
    for (const Scope& scope : scopes_) {
      if (scope.casts.contains({id, type})) return scope.casts.at({id, type});
    }
    return add_cast(id, type, fresh_twin(id, type));
  }

  void add_node(const GraphProto& home, const NodeProto& source) {
    NodeProto node = source;
    const auto named = std::ranges::find_if_not(source.output(), &std::string::empty);
    const ValueId first = named == source.output().end() ? no_value : ids_.at({&home, *named});
    const NodeId id = first == no_value ? no_node : graph_->values[first].producer;
    if (id != no_node && graph_->nodes[id].unsupported.empty()) return add_op(id, source);
    placer_.carry(node);
    if (const std::optional<Array> data = first == no_value ? std::nullopt : converted(first)) {
      node.clear_attribute();
      placer_.fill(*attribute_of(node, "value", tensor_attribute).mutable_t(), *data);
    }
    *scopes_.back().out->add_node() = std::move(node);
  }

  void add_op(NodeId id, const NodeProto& source) {
    const Node& op = graph_->nodes[id];
    NodeProto node = source;
    for (int index = 0; !is_iteration(op) && index < node.input_size(); ++index) {
      const ValueId input = op.inputs[index];
      if (input != no_value)
        node.set_input(index, read_as(input, retyping_->wanted(*graph_, id, index)));
    }
    if (op.control == Control::none) placer_.carry(node);
    if (retyping_->types.contains(id) && retyping_->types.at(id) == DType::f32)
      widen_stash(op, node);
    for (int index = 0; op.control != Control::none && index < node.attribute_size(); ++index) {
      if (!source.attribute(index).has_g()) continue;
      rewrite(source.attribute(index).g(), *node.mutable_attribute(index)->mutable_g());
    }
    ValueIds restored;
    for (int index = 0; index < node.output_size(); ++index) {
      const ValueId output = op.outputs[index];
      if (output == no_value || !is_changed(output)) continue;
      set_result_type(node, stored_[output]);
      if (!boundary_[output]) continue;
      node.set_output(index, names_[output] = fresh_twin(output, stored_[output]));
      restored.push_back(output);
    }
    *scopes_.back().out->add_node() = std::move(node);
    for (const ValueId output : restored)
      add_cast(output, graph_->values[output].dtype, graph_->values[output].name);
  }

  // Not if the statistics are outputs, which have that type.
  static void widen_stash(const Node& op, NodeProto& node) {
    if (op.stash >= Format::fp32 || op.first_exact_output < op.outputs.size()) return;
    const char* name = op.attributes.contains("stash_type") ? "stash_type" : "softmax_precision";
    attribute_of(node, name, integer_attribute).set_i(code_of(DType::f32));
  }

  // For the ops that do not take it from an input.
  void set_result_type(NodeProto& node, DType type) {
    if (node.op_type() == "Cast") attribute_of(node, "to", integer_attribute).set_i(code_of(type));
    const auto is_one_of = [&](std::string_view types) { return is_among(types, node.op_type()); };
    if (is_one_of("EyeLike RandomNormal RandomNormalLike"))
      attribute_of(node, "dtype", integer_attribute).set_i(code_of(type));
    if (is_one_of("BlackmanWindow HammingWindow HannWindow MelWeightMatrix"))
      attribute_of(node, "output_datatype", integer_attribute).set_i(code_of(type));
    if (node.op_type() != "ConstantOfShape") return;
    TensorProto& value = *attribute_of(node, "value", tensor_attribute).mutable_t();
    placer_.fill(value, generate_array(type, {1}, [&](int64_t) { return only_float_of(value); }));
  }

  // Of a tensor whose bytes lie inside it. One that was left out is 0.
  static double only_float_of(const TensorProto& tensor) {
    if (!tensor.has_data_type()) return 0;
    return read_tensor("a node's value", io::own_bytes(tensor.SerializeAsString()))
        .array.at<double>(0);
  }

  const Graph* graph_;
  const Retyping* retyping_;
  std::vector<bool> boundary_;
  std::vector<DType> stored_;
  TensorPlacer placer_;
  std::map<std::pair<const GraphProto*, std::string>, ValueId> ids_;
  std::vector<std::string> names_;  // under which each value is stored
  std::set<std::string> taken_;
  std::vector<Scope> scopes_;
};

}  // namespace

void write_retyped(Reading& reading, const Retyping& retyping, const Destination& destination) {
  ModelProto model = reading.model;
  Retyper retyper(reading, retyping, destination);
  retyper.rewrite(reading.model.graph(), *model.mutable_graph());
  retyper.write(std::move(model), *destination.model);
}

}  // namespace opdiff::onnx
