#include "import/onnx/graph_reader.h"

#include <onnx.pb.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "core/hash.h"
#include "core/text.h"
#include "import/onnx/iteration.h"
#include "import/onnx/node_order.h"
#include "import/onnx/ops/op_table.h"
#include "import/onnx/source.h"
#include "import/onnx/types.h"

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

void set_element(Value& value, Element element) {
  value.dtype = element.dtype;
  value.encoding = element.encoding;
  value.is_sequence = element.is_sequence;
}

void declare(Value& value, const TypeProto& whole) {
  const TypeProto& type = whole.has_sequence_type() ? whole.sequence_type().elem_type() : whole;
  if (type.has_sequence_type()) value.foreign_type = "type sequence of sequences";
  if (type.has_map_type()) value.foreign_type = "type map";
  if (type.has_sparse_tensor_type()) value.foreign_type = "type sparse tensor";
  if (type.has_optional_type()) value.foreign_type = "type optional";
  const TensorTypeProto& tensor = type.tensor_type();
  if (tensor.has_shape()) value.shape = dimensions_of(tensor.shape());
  try {
    if (tensor.elem_type() != 0) set_element(value, element_from_code(tensor.elem_type()));
  } catch (const UnsupportedError& lacking) {
    value.foreign_type = lacking.what();
  }
  value.is_sequence = whole.has_sequence_type();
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

// Integers are computed as int64, which has the same bits but not the same order.
void guard_unsigned(const Graph& graph, Node& node) {
  constexpr std::string_view indifferent =
      "Add BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Concat Equal Mul Shape Size "
      "Sub Where";
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (node.inputs[index] == no_value || graph.values[node.inputs[index]].dtype != DType::u64)
      continue;
    if ((node.role == Role::move && !node.type.starts_with("Cast")) ||
        is_among(indifferent, node.type))
      return;
    node.lowering = [index, lowering = std::move(node.lowering)](const Operands& in) {
      if (std::ranges::any_of(in.integers(index), [](int64_t x) { return x < 0; }))
        throw UnsupportedError("a uint64 of 2^63 or more");
      return lowering(in);
    };
  }
}

// Other ops of those opsets mean what they mean now, or have an attribute that gives them away.
void refuse_old_meanings(const Node& node, int64_t opset) {
  const std::map<std::string_view, int64_t> changes{{"BatchNormalization", 7},
                                                    {"Cast", 6},
                                                    {"Concat", 4},
                                                    {"PRelu", 7},
                                                    {"Selu", 6},
                                                    {"Split", 2},
                                                    {"Tile", 6}};
  if (opset < 7 && changes.contains(node.type) && opset < changes.at(node.type))
    throw UnsupportedError("the form of opset {}, which onnx.version_converter can upgrade", opset);
}

class GraphReader {
 public:
  explicit GraphReader(Reading& reading)
      : opset_(reading.opset),
        tensors_(&reading.tensors),
        homes_(&reading.homes),
        runtime_nodes_(&reading.runtime_nodes) {}

  Graph read(const GraphProto& proto) && {
    graph_.random_key = 0;
    graph_.values.push_back({.name = "random key", .dtype = DType::i64});
    graph_.main = read_region(proto, {});
    homes_->resize(graph_.values.size());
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
    homes_->resize(graph_.values.size());
    homes_->back() = scope.proto;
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
  Region read_region(const GraphProto& proto, std::span<const Element> input_types) {
    Scope& scope = scopes_.emplace_back(Scope{&proto});
    for (const auto* list : {&proto.input(), &proto.output(), &proto.value_info()}) {
      for (const ValueInfoProto& info : *list) scope.declared.emplace(info.name(), &info.type());
    }
    Region region;
    for (const ValueInfoProto& input : proto.input()) {
      const ValueId id = define(required_name(input.name()));
      const size_t index = region.inputs.size();
      if (index < input_types.size()) set_element(graph_.values[id], input_types[index]);
      region.inputs.push_back(id);
    }
    for (const TensorProto& tensor : proto.initializer()) {
      Value& value = initialized(tensor.name());
      set_constant(value, [&] { return tensors_->read(tensor); });
      if (value.constant) set_element(value, element_from_code(tensor.data_type()));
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
    Node node{.name = name_of(proto),
              .type = proto.op_type(),
              .kind = kind_of(proto.op_type()),
              .source = source_of(proto),
              .call = call_of(proto),
              .in_place = is_in_place(proto)};
    const size_t depth = scopes_.size();
    std::vector<Element> types;
    try {
      for (const std::string& name : proto.input()) node.inputs.push_back(resolve(name));
      node.outputs.assign(proto.output_size(), no_value);
      Binding binding(proto, opset_, *tensors_, graph_, node);
      if (node.type == "Constant" && is_default(proto.domain()) && binding.wants_output(0)) {
        Value constant;
        set_constant(constant, [&] { return constant_of(binding); });
        if (constant.constant && binding.has("value"))
          set_element(constant, binding.tensor_element("value"));
        constant.name = proto.output(0);
        const ValueId id = define(constant.name);
        graph_.values[id] = std::move(constant);
        return;
      }
      bind(proto, binding, node, region);
      while (types.size() < node.outputs.size())
        types.push_back(binding.output_element(types.size()));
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
      if (node.unsupported.empty()) set_element(output, types[index]);
    }
    if (proto.domain() == runtime_domain) runtime_nodes_->insert(id);
    graph_.nodes.push_back(std::move(node));
    region.nodes.push_back(id);
  }

  void bind(const NodeProto& proto, Binding& binding, Node& node, Region& region) {
    refuse_old_meanings(node, opset_);
    const OpRow* row =
        find_op(is_default(proto.domain()) ? std::string_view() : proto.domain(), node.type);
    if (row != nullptr) {
      refuse_foreign_types(proto.input());
      node.role = row->role;
      node.lowering = row->bind(binding);
      guard_unsigned(graph_, node);
      if (node.type == "Resize" && node.attributes["mode"] == "nearest")
        node.kind = OpKind::resize_nearest;
    } else if (!is_default(proto.domain())) {
      throw UnsupportedError("domain {}", proto.domain());
    } else if (node.type == "Scan" || node.type == "SequenceMap") {
      bind_iteration(binding, node, region);
    } else if (node.type == "If") {
      bind_if(binding, node);
    } else if (node.type == "Loop") {
      bind_loop(binding, node);
    } else {
      throw UnsupportedError("not implemented");
    }
    binding.require_all_read();
    refuse_foreign_types(names_read_by(proto));
  }

  template <class Names>
  void refuse_foreign_types(const Names& names) const {
    for (const std::string& name : names) {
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
    std::vector<Element> types{{DType::i64}, {DType::boolean}};
    while (types.size() < node.inputs.size()) types.push_back(binding.input_element(types.size()));
    const Region& body = node.regions.emplace_back(read_region(binding.graph("body"), types));
    if (body.inputs.size() != node.inputs.size() || body.outputs.size() + 1 < body.inputs.size() ||
        body.outputs.size() != node.outputs.size() + 1) {
      throw InputError("with {} inputs and {} outputs, its body cannot take {} and give {}",
                       node.inputs.size(), node.outputs.size(), body.inputs.size(),
                       body.outputs.size());
    }
    yield_from(std::span(body.outputs).subspan(1), binding);
  }

  void bind_iteration(Binding& binding, Node& node, Region& outer) {
    const bool scans = node.type == "Scan";
    if (scans && opset_ < 9) throw UnsupportedError("the batched form of opset 8");
    std::vector<Element> types;
    while (types.size() < node.inputs.size()) {
      types.push_back(binding.input_element(types.size()));
      types.back().is_sequence &= scans;
    }
    yield_from(node.regions.emplace_back(read_region(binding.graph("body"), types)).outputs,
               binding, !scans);
    scans ? make_loop_of_scan(binding, graph_, node, outer)
          : make_loop_of_sequence_map(graph_, node, outer);
  }

  void yield_from(std::span<const ValueId> results, Binding& binding,
                  bool as_sequences = false) const {
    for (size_t index = 0; index < results.size(); ++index) {
      const Value& result = graph_.values[results[index]];
      binding.yields({result.dtype, result.encoding, result.is_sequence || as_sequences}, index);
    }
  }

  int64_t opset_;
  TensorReader* tensors_;
  std::vector<const GraphProto*>* homes_;
  std::set<NodeId>* runtime_nodes_;
  Graph graph_;
  std::vector<Scope> scopes_;
};

}  // namespace

void read_graph(Reading& reading) {
  reading.graph = GraphReader(reading).read(reading.model.graph());
}

}  // namespace opdiff::onnx
