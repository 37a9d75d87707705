#include "import/tensorflow/writer/emitter.h"

#include <algorithm>

#include "import/tensorflow/ops/op_table.h"
#include "import/tensorflow/types.h"
#include "import/tensorflow/writer/frozen_functions.h"

namespace opdiff::tf {
namespace {

// "op:1" -> "op", 1
std::pair<std::string, size_t> split_output(const std::string& name) {
  const size_t colon = name.rfind(':');
  const std::string digits = colon == std::string::npos ? "" : name.substr(colon + 1);
  if (digits.empty() || digits.size() > 5 ||
      digits.find_first_not_of("0123456789") != std::string::npos)
    return {name, 0};
  return {name.substr(0, colon), std::stoul(digits)};
}

// TensorFlow allows no colon in a node's name.
std::string as_node_name(std::string name) {
  std::ranges::replace(name, ':', '_');
  return name;
}

std::string in_type(const std::string& name, DType type) {
  return fmt::format("{}/{}", as_node_name(name), name_of(format_of(type)));
}

// A write to a frozen variable only gives the new value.
void thaw_write(NodeDef& node, DType type) {
  if (!node.op().starts_with("Assign"))
    throw UnsupportedError("{} ({}) writes a frozen variable", node.name(), node.op());
  const bool adds = node.op().starts_with("AssignAdd");
  const bool subtracts = node.op().starts_with("AssignSub");
  node.set_op(adds ? "AddV2" : "Sub");
  if (!adds && !subtracts) {
    node.set_op("Identity");
    node.mutable_input()->DeleteSubrange(0, 1);
  }
  for (const char* name : {"dtype", "use_locking", "validate_shape"})
    node.mutable_attr()->erase(name);
  set_type_attribute(node, "T", type);
}

}  // namespace

Emitter::Emitter(const Graph& graph, const Part& part, const Retyping& retyping,
                 const Excerpt& excerpt)
    : graph_(&graph),
      part_(&part),
      retyping_(&retyping),
      excerpt_(&excerpt),
      is_straight_(!excerpt.nodes.empty() && std::ranges::none_of(excerpt.nodes, [&](NodeId id) {
        return graph.nodes[id].control != Control::none || graph.nodes[id].merges;
      })) {
  for (const auto& [name, id] : retyping.outputs) {
    const Value& value = graph.values[id];
    const std::string base = split_output(name).first;
    const bool is_own =
        value.producer == no_node ? base == value.name : base == graph.nodes[value.producer].name;
    if (!is_own || retyping.stored(graph, id) != value.dtype) claimed_.insert(base);
  }
}

GraphDef Emitter::emit(const FunctionDefLibrary& library, FunctionRetyper* functions) && {
  library_ = library;
  functions_ = functions;
  for (size_t op = 0; op < part_->outputs.size(); ++op) {
    for (size_t index = 0; index < part_->outputs[op].size(); ++index) {
      if (part_->body[op].node != nullptr)
        ports_.emplace(part_->outputs[op][index], Port{op, index});
    }
  }
  add_outputs();
  for (size_t op = 0; excerpt_->nodes.empty() && op < part_->body.size(); ++op) {
    // An input that no output needs is still one that a caller may feed.
    const ValueId id = value_at({op, 0});
    if (part_->body[op].is("Placeholder") && id != no_value && !graph_->values[id].unlisted)
      read({op, 0});
  }
  while (!waiting_.empty()) {
    const size_t op = waiting_.back();
    waiting_.pop_back();
    add_op(op);
  }
  GraphDef out;
  for (auto& [place, node] : nodes_) *out.add_node() = std::move(node);
  if (std::ranges::any_of(out.node(), has_function)) *out.mutable_library() = std::move(library_);
  return out;
}

ValueId Emitter::value_at(Port port) const {
  const ValueIds& values = part_->outputs[port.op];
  return port.index < values.size() ? values[port.index] : no_value;
}

Port Emitter::past_calls(Port port) const {
  while (part_->body[port.op].node == nullptr && port.index < part_->body[port.op].inputs.size())
    port = part_->body[port.op].inputs[port.index];
  return port;
}

bool Emitter::is_frozen(ValueId id) const {
  if (id == no_value) return false;
  return !excerpt_->nodes.empty() ||
         (graph_->values[id].constant && std::ranges::count(retyping_->fed, id) == 0);
}

ValueId Emitter::frozen_behind(Port port) const {
  for (size_t steps = 0; steps < part_->body.size(); ++steps) {
    port = past_calls(port);
    const ValueId id = value_at(port);
    if (id != no_value && (graph_->values[id].is_variable || excerpt_->inputs.contains(id)))
      return is_frozen(id) ? id : no_value;
    const Op& op = part_->body[port.op];
    if (op.inputs.empty() || (!op.is("Identity") && !op.is("Enter") && !op.is("Switch"))) break;
    port = op.inputs[0];
  }
  return no_value;
}

std::string Emitter::name_of(size_t op) const {
  const Op& source = part_->body[op];
  // A SavedModel's inputs go by the keys of its signature.
  const ValueId id = value_at({op, 0});
  if (source.is("Placeholder") && id != no_value) return graph_->values[id].name;
  return claimed_.contains(source.name) ? source.name + "/inner" : source.name;
}

Port Emitter::source_of_input(size_t op, size_t input) const {
  const Port port = part_->body[op].inputs[input];
  const NodeId id = node_of(*graph_, *part_, op);
  if (id == no_node || !graph_->nodes[id].unsupported.empty()) return port;
  const Node& node = graph_->nodes[id];
  const ValueId handle = value_at(port);
  if (node.control != Control::none) {
    if (handle == no_value || part_->states[op].version_of(handle) == handle) return port;
  } else if (node.merges || input >= node.inputs.size() || node.inputs[input] == handle ||
             part_->states[op].versions().empty() || handle == no_value ||
             part_->body[op].is("Exit")) {
    return port;
  } else if (ports_.contains(node.inputs[input])) {
    return ports_.at(node.inputs[input]);
  }
  throw UnsupportedError("{} ({}) uses a variable that is written in or before a loop or a branch",
                         node.name, node.type);
}

NodeDef* Emitter::add_once(size_t place, const std::string& name, const char* type) {
  if (!added_.insert(name).second) return nullptr;
  NodeDef& node = nodes_.emplace(place, NodeDef())->second;
  node.set_name(name);
  node.set_op(type);
  return &node;
}

std::string Emitter::read_given(Port port, const Array& data, DType type) {
  const ValueId id = value_at(port);
  std::string name = as_node_name(graph_->values[id].name);
  if (first_types_.emplace(id, type).first->second != type) name = in_type(name, type);
  const bool is_input = excerpt_->inputs.contains(id);
  NodeDef* node = add_once(port.op, name, is_input ? "Placeholder" : "Const");
  if (node == nullptr) return name;
  set_type_attribute(*node, "dtype", type);
  if (is_input) {
    write_shape(data.shape, *(*node->mutable_attr())["shape"].mutable_shape());
  } else {
    write_tensor(convert_array(data, type), *(*node->mutable_attr())["value"].mutable_tensor());
    if (part_->body[port.op].is("Const")) add_controls(port.op, *node);
  }
  return name;
}

std::string Emitter::read(Port port, std::optional<DType> wanted) {
  port = past_calls(port);
  const ValueId id = value_at(port);
  const Value* value = id == no_value ? nullptr : &graph_->values[id];
  for (const auto* given : {&excerpt_->inputs, &excerpt_->constants}) {
    if (given->contains(id)) return read_given(port, given->at(id), given->at(id).dtype);
  }
  if (value != nullptr && value->constant && is_frozen(id))
    return read_given(port, *value->constant, wanted.value_or(value->dtype));
  if (part_->body[port.op].node == nullptr)
    throw UnsupportedError("nothing gives result {} of {}", port.index, part_->body[port.op].name);
  if (seen_.insert(port.op).second) waiting_.push_back(port.op);
  std::string name = name_of(port.op) + (port.index == 0 ? "" : fmt::format(":{}", port.index));
  if (value == nullptr) return name;
  const DType stored = retyping_->stored(*graph_, id);
  const DType type = wanted.value_or(value->dtype);
  if (stored == type) return name;
  if (NodeDef* cast = add_once(port.op, in_type(name, type), "Cast")) {
    cast->add_input(name);
    set_type_attribute(*cast, "SrcT", stored);
    set_type_attribute(*cast, "DstT", type);
  }
  return in_type(name, type);
}

// Only those that tie an op to its loop or its branch. The others order updates and checks.
void Emitter::add_controls(size_t op, NodeDef& node) {
  if (is_straight_ || part_->always_runs[op]) return;
  std::vector<size_t> controls = part_->body[op].controls;
  std::set<size_t> met;
  for (size_t next = 0; next < controls.size(); ++next) {
    const size_t index = controls[next];
    const Op& control = part_->body[index];
    if (!met.insert(index).second) continue;
    if (control.node != nullptr && !is_housekeeping(control.node->op())) {
      const ValueId id = value_at({index, 0});
      const auto type =
          id == no_value ? std::nullopt : std::optional(retyping_->stored(*graph_, id));
      node.add_input('^' + read({index, 0}, type));
      continue;
    }
    controls.insert(controls.end(), control.controls.begin(), control.controls.end());
    if (control.node == nullptr && !control.inputs.empty())
      controls.push_back(control.inputs[0].op);
  }
}

// What read a variable now reads a tensor.
void Emitter::thaw_reader(size_t index, NodeDef& node) {
  const Op& op = part_->body[index];
  std::map<int, DType> handles;
  for (int at = 0; has_function(node) && at < std::ssize(op.inputs); ++at) {
    const ValueId id = frozen_behind(op.inputs[at]);
    if (id != no_value && graph_->values[id].is_variable) handles[at] = graph_->values[id].dtype;
  }
  if (!handles.empty()) return thaw_arguments(node, handles, library_);
  const ValueId variable = op.inputs.empty() ? no_value : frozen_behind(op.inputs[0]);
  if (variable == no_value) return;
  const DType type = graph_->values[variable].dtype;
  if (writes_variables(node.op())) return thaw_write(node, type);
  auto& attributes = *node.mutable_attr();
  if (node.op() == "ResourceGather") {
    node.set_op("GatherV2");
    set_type_attribute(node, "Tparams", type);
    set_type_attribute(node, "Taxis", DType::i64);
    NodeDef& axis = *add_once(index, node.name() + "/gather_axis", "Const");
    set_type_attribute(axis, "dtype", DType::i64);
    const AttrValue* batch = find_attribute(node, "batch_dims");
    write_tensor(make_array({}, Ints{batch != nullptr ? batch->i() : 0}),
                 *(*axis.mutable_attr())["value"].mutable_tensor());
    node.add_input(axis.name());
  } else if (op.is("ReadVariableOp") || op.is("VariableShape") || op.is("Identity") ||
             op.is("Enter") || op.is("Switch")) {
    if (node.op().starts_with("Ref")) node.set_op(node.op().substr(3));
    if (op.is("ReadVariableOp")) node.set_op("Identity");
    if (op.is("VariableShape")) node.set_op("Shape");
    set_type_attribute(node, "T", type);
  } else {
    return;
  }
  attributes.erase("dtype");
  attributes.erase("validate_indices");
}

void Emitter::add_op(size_t index) {
  const Op& op = part_->body[index];
  NodeDef node = *op.node;
  node.set_name(name_of(index));
  node.clear_input();
  // Colocations and inferred shapes may name what is gone, or no longer hold.
  for (const char* hint : {"_class", "_output_shapes", "_read_only_resource_inputs"})
    node.mutable_attr()->erase(hint);
  node.clear_experimental_type();
  const NodeId id = node_of(*graph_, *part_, index);
  const bool is_plain = id != no_node && graph_->nodes[id].control == Control::none &&
                        graph_->nodes[id].unsupported.empty() && !op.is("Merge") && !op.is("Exit");
  std::optional<DType> first;
  for (size_t input = 0; input < op.inputs.size(); ++input) {
    std::optional<DType> wanted;
    if (is_plain && input < graph_->nodes[id].inputs.size())
      wanted = retyping_->wanted(*graph_, id, input);
    if (input == 0) first = wanted;
    node.add_input(read(source_of_input(index, input), wanted));
  }
  if (functions_ != nullptr && id != no_node && graph_->nodes[id].control != Control::none)
    functions_->convert_functions_of(node, op.name, library_);
  thaw_reader(index, node);
  if (retyping_->types.contains(id)) apply_type(node, retyping_->types.at(id));
  if (first && is_float(*first) && adapts_to_its_input(graph_->nodes[id]))
    set_type_attribute(node, op.is("Cast") ? "SrcT" : "T", *first);
  add_controls(index, node);
  added_.insert(node.name());
  nodes_.emplace_hint(nodes_.lower_bound(index), index, std::move(node));

  // A variable that stays one keeps its initializer.
  const ValueId value = value_at({index, 0});
  if (value == no_value || graph_->values[value].initializer == no_value) return;
  const auto assign = std::ranges::find(part_->body, op.name + "/Assign", &Op::name);
  if (assign != part_->body.end()) read({static_cast<size_t>(assign - part_->body.begin()), 0});
}

void Emitter::add_outputs() {
  std::map<std::string, std::map<size_t, ValueId>> aliases;
  for (const auto& [name, id] : retyping_->outputs) {
    if (!ports_.contains(id) && name.starts_with("written/")) {
      throw UnsupportedError(
          "it writes the variable {}, which a frozen graph cannot do; name the results that you "
          "need with --outputs",
          name.substr(name.find('/') + 1));
    }
    if (!ports_.contains(id)) throw UnsupportedError("no node gives \"{}\"", name);
    const auto [base, index] = split_output(name);
    claimed_.contains(base) ? void(aliases[base][index] = id) : void(read(ports_.at(id)));
  }
  for (const auto& [base, values] : aliases) add_alias(base, values);
}

void Emitter::add_alias(const std::string& base, const std::map<size_t, ValueId>& values) {
  const auto& [last, id] = *values.rbegin();
  const DType declared = graph_->values[id].dtype;
  const DType stored = retyping_->stored(*graph_, id);
  const bool casts = last == 0 && stored != declared;
  NodeDef& node = nodes_.emplace(SIZE_MAX, NodeDef())->second;
  node.set_name(base);
  node.set_op(casts ? "Cast" : "Identity");
  if (last == 0) {
    node.add_input(read(ports_.at(id), stored));
    set_type_attribute(node, casts ? "SrcT" : "T", stored);
    if (casts) set_type_attribute(node, "DstT", declared);
    return;
  }
  node.set_op("IdentityN");
  for (size_t index = 0; index <= last; ++index) {
    const ValueId value = values.contains(index) ? values.at(index) : id;
    node.add_input(read(ports_.at(value)));
    (*node.mutable_attr())["T"].mutable_list()->add_type(code_of(graph_->values[value].dtype));
  }
}

}  // namespace opdiff::tf
