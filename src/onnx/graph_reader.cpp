#include "onnx/graph_reader.h"

#include <onnx.pb.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "core/hash.h"
#include "onnx/node_order.h"
#include "onnx/op_table.h"
#include "onnx/source.h"
#include "onnx/types.h"

namespace opdiff::onnx {
namespace {

Dimensions dimensions_of(const ShapeProto& shape) {
  Dimensions dimensions;
  for (const DimensionProto& given : shape.dim()) {
    // Some exporters write an open size as -1.
    const bool fixed = given.has_dim_value() && given.dim_value() >= 0;
    dimensions.push_back(
        {fixed ? std::optional(given.dim_value()) : std::nullopt, given.dim_param()});
  }
  return dimensions;
}

void declare(Value& value, const TypeProto& type) {
  if (type.has_sequence_type()) value.foreign_type = "type sequence";
  if (type.has_map_type()) value.foreign_type = "type map";
  if (type.has_sparse_tensor_type()) value.foreign_type = "type sparse tensor";
  if (type.has_optional_type()) value.foreign_type = "type optional";
  const TensorTypeProto& tensor = type.tensor_type();
  if (tensor.has_shape()) value.shape = dimensions_of(tensor.shape());
  try {
    if (tensor.elem_type() != 0) value.dtype = dtype_from_code(tensor.elem_type());
  } catch (const UnsupportedError& lacking) {
    value.foreign_type = lacking.what();
  }
}

template <class Read>
void set_constant(Value& value, Read read) {
  try {
    value.constant = read();
    value.dtype = value.constant->dtype;
  } catch (const UnsupportedError& lacking) {
    value.foreign_type = lacking.what();
  }
}

Array constant_of(Binding& node) {
  const auto list = [](DType dtype, const auto& values) {
    return generate_array(dtype, {std::ssize(values)}, [&](int64_t at) { return values[at]; });
  };
  if (node.has("value")) return node.tensor("value");
  if (node.has("value_int")) return make_array({}, Ints{node.integer("value_int")});
  if (node.has("value_ints")) return list(DType::i64, node.integers("value_ints"));
  if (node.has("value_floats")) return list(DType::f32, node.reals("value_floats"));
  if (node.has("value_float")) {
    return make_array<float>({}, {static_cast<float>(node.real("value_float"))});
  }
  throw UnsupportedError("a sparse or text constant");
}

class GraphReader {
 public:
  explicit GraphReader(Reading& reading)
      : opset_(reading.opset), tensors_(&reading.tensors), homes_(&reading.homes) {}

  Graph read(const GraphProto& proto) && {
    graph_.main = read_region(proto, {});
    return std::move(graph_);
  }

 private:
  struct Scope {
    const GraphProto* proto;
    std::unordered_map<std::string, ValueId> values;
    std::unordered_map<std::string_view, const TypeProto*> declared;
  };

  ValueId define(const std::string& name) {
    if (name.empty()) return no_value;
    const auto id = static_cast<ValueId>(graph_.values.size());
    Scope& scope = scopes_.back();
    if (!scope.values.emplace(name, id).second) throw InputError("\"{}\" is defined twice", name);
    Value& value = graph_.values.emplace_back(Value{.name = name});
    homes_->push_back(scope.proto);
    if (scope.declared.contains(name)) declare(value, *scope.declared.at(name));
    if (scopes_.size() == 1) graph_.names.emplace(name, id);
    return id;
  }

  ValueId resolve(const std::string& name) const {
    if (name.empty()) return no_value;
    for (const Scope& scope : std::views::reverse(scopes_)) {
      const auto found = scope.values.find(name);
      if (found != scope.values.end()) return found->second;
    }
    throw InputError("nothing defines \"{}\"", name);
  }

  static std::string required_name(std::string name) {
    if (name.empty()) throw InputError("an input, an output or an initializer has no name");
    return name;
  }

  // An initializer may give a default to an input of the same name.
  Value& initialized(const std::string& name) {
    const auto& values = scopes_.back().values;
    return graph_.values[values.contains(name) ? values.at(name) : define(required_name(name))];
  }

  // A loop's body need not declare the types of its inputs, so the loop gives them.
  Region read_region(const GraphProto& proto, std::span<const DType> input_types) {
    Scope& scope = scopes_.emplace_back(Scope{&proto});
    for (const auto* list : {&proto.input(), &proto.output(), &proto.value_info()}) {
      for (const ValueInfoProto& info : *list) scope.declared.emplace(info.name(), &info.type());
    }
    Region region;
    for (const ValueInfoProto& input : proto.input()) {
      const ValueId id = define(required_name(input.name()));
      const size_t index = region.inputs.size();
      if (index < input_types.size()) graph_.values[id].dtype = input_types[index];
      region.inputs.push_back(id);
    }
    for (const TensorProto& tensor : proto.initializer()) {
      set_constant(initialized(tensor.name()), [&] { return tensors_->read(tensor); });
    }
    for (const SparseTensorProto& sparse : proto.sparse_initializer()) {
      initialized(sparse.values().name()).foreign_type = "type sparse tensor";
    }
    for (const NodeProto* node : nodes_in_order(proto)) {
      try {
        read_node(*node, region);
      } catch (const InputError& error) {
        throw InputError("node \"{}\" ({}): {}", name_of(*node), node->op_type(), error.what());
      }
    }
    for (const ValueInfoProto& output : proto.output()) {
      region.outputs.push_back(resolve(required_name(output.name())));
    }
    scopes_.pop_back();
    return region;
  }

  void read_node(const NodeProto& proto, Region& region) {
    Node node{.name = name_of(proto), .type = proto.op_type(), .source = source_of(proto)};
    const size_t depth = scopes_.size();
    std::vector<DType> types;
    try {
      for (const std::string& name : proto.input()) node.inputs.push_back(resolve(name));
      node.outputs.assign(proto.output_size(), no_value);
      Binding binding(proto, opset_, *tensors_, graph_, node);
      if (node.type == "Constant" && is_default(proto.domain()) && binding.wants_output(0)) {
        Value constant;
        set_constant(constant, [&] { return constant_of(binding); });
        constant.name = proto.output(0);
        const ValueId id = define(constant.name);
        graph_.values[id] = std::move(constant);
        return;
      }
      bind(proto, binding, node);
      types = binding.output_types();
    } catch (const UnsupportedError& lacking) {
      mark_unsupported(proto, lacking.what(), node);
    } catch (const InputError& error) {
      scopes_.resize(depth);
      node.flaw = error.what();
      mark_unsupported(proto, "malformed", node);
    }
    node.outputs.assign(proto.output_size(), no_value);
    const auto id = static_cast<NodeId>(graph_.nodes.size());
    for (int index = 0; index < proto.output_size(); ++index) {
      node.outputs[index] = define(proto.output(index));
      if (node.outputs[index] == no_value) continue;
      Value& output = graph_.values[node.outputs[index]];
      output.producer = id;
      // Converters leave stale declarations behind, so the op has the last word.
      if (node.unsupported.empty()) output.dtype = types[index];
    }
    graph_.nodes.push_back(std::move(node));
    region.nodes.push_back(id);
  }

  void bind(const NodeProto& proto, Binding& binding, Node& node) {
    if (!is_default(proto.domain())) throw UnsupportedError("domain {}", proto.domain());
    const OpRow* row = find_op(node.type);
    if (row != nullptr) {
      node.role = row->role;
      node.lowering = row->bind(binding);
    } else if (node.type == "If") {
      bind_if(binding, node);
    } else if (node.type == "Loop") {
      bind_loop(binding, node);
    } else {
      throw UnsupportedError("not implemented");
    }
    binding.require_all_read();
    for (const std::string& name : names_read_by(proto)) {
      const ValueId input = resolve(name);
      if (input != no_value && !graph_.values[input].foreign_type.empty()) {
        throw UnsupportedError("{}", graph_.values[input].foreign_type);
      }
    }
  }

  // It still depends on all that it reads, so that the ops before it run.
  void mark_unsupported(const NodeProto& proto, std::string reason, Node& node) const {
    node.unsupported = std::move(reason);
    node.control = Control::none;
    node.regions.clear();
    node.inputs.clear();
    for (const std::string& name : names_read_by(proto)) {
      try {
        node.inputs.push_back(resolve(name));
      } catch (const InputError& error) {
        node.flaw = error.what();
      }
    }
    node.attributes.clear();
    for (const AttributeProto& attribute : proto.attribute()) {
      // A tensor's bytes here are its place in the file, which says nothing of its values.
      if (attribute.has_t() || attribute.has_g()) continue;
      node.attributes[attribute.name()] =
          fmt::format("#{:x}", hash_of(attribute.SerializeAsString()));
    }
  }

  void bind_if(Binding& binding, Node& node) {
    node.control = Control::branch;
    for (const char* name : {"then_branch", "else_branch"}) {
      const Region& branch = node.regions.emplace_back(read_region(binding.graph(name), {}));
      if (!branch.inputs.empty() || branch.outputs.size() != node.outputs.size()) {
        throw InputError("its {} must take nothing and give {} outputs, but takes {} and gives {}",
                         name, node.outputs.size(), branch.inputs.size(), branch.outputs.size());
      }
      yield_from(branch.outputs, binding);
    }
  }

  void bind_loop(Binding& binding, Node& node) {
    node.control = Control::loop;
    if (node.inputs.size() < 2) node.inputs.resize(2, no_value);
    std::vector<DType> types{DType::i64, DType::boolean};
    while (types.size() < node.inputs.size()) types.push_back(binding.input_type(types.size()));
    const Region& body = node.regions.emplace_back(read_region(binding.graph("body"), types));
    if (body.inputs.size() != node.inputs.size() || body.outputs.size() + 1 < body.inputs.size() ||
        body.outputs.size() != node.outputs.size() + 1) {
      throw InputError("with {} inputs and {} outputs, its body cannot take {} and give {}",
                       node.inputs.size(), node.outputs.size(), body.inputs.size(),
                       body.outputs.size());
    }
    yield_from(std::span(body.outputs).subspan(1), binding);
  }

  void yield_from(std::span<const ValueId> results, Binding& binding) const {
    for (size_t index = 0; index < results.size(); ++index) {
      binding.yields(graph_.values[results[index]].dtype, index);
    }
  }

  int64_t opset_;
  TensorReader* tensors_;
  std::vector<const GraphProto*>* homes_;
  Graph graph_;
  std::vector<Scope> scopes_;
};

}  // namespace

void read_graph(Reading& reading) {
  reading.graph = GraphReader(reading).read(reading.model.graph());
}

}  // namespace opdiff::onnx
