#include "import/tensorflow/writer/retyped_functions.h"

#include <set>

#include "import/tensorflow/types.h"

namespace opdiff::tf {

// One use of one function.
class FunctionRetyper::Copy {
 public:
  Copy(FunctionRetyper& owner, const FunctionDef& source, std::string caller)
      : owner_(&owner), graph_(owner.graph_), source_(&source), caller_(std::move(caller)) {
    for (const NodeDef& node : source.node_def()) nodes_.emplace(node.name(), &node);
  }

  FunctionDef converted(FunctionDefLibrary& library) && {
    result_ = *source_;
    result_.clear_node_def();
    for (const NodeDef& node : source_->node_def()) add_node(node, library);
    for (const ArgDef& result : source_->signature().output_arg()) {
      std::string& text = (*result_.mutable_ret())[result.name()];
      text = read_as(text, std::nullopt);
    }
    return std::move(result_);
  }

 private:
  NodeId id_of(const NodeDef& node) const {
    const auto found = owner_->ids_.find({&node, qualified_name(caller_, node.name())});
    return found == owner_->ids_.end() ? no_node : found->second;
  }

  // A variable is frozen in its own type, and whoever reads its value converts that.
  bool is_converted(NodeId id) const {
    return owner_->retyping_->types.contains(id) && graph_->nodes[id].type != "ReadVariableOp" &&
           graph_->nodes[id].type != "ResourceGather";
  }

  // The declared and the present type of what a converted op gives.
  std::optional<std::pair<DType, DType>> types_of(const std::string& input) const {
    const auto producer = nodes_.find(input.substr(0, input.find(':')));
    if (producer == nodes_.end() || !is_converted(id_of(*producer->second))) return std::nullopt;
    const ValueIds& outputs = graph_->nodes[id_of(*producer->second)].outputs;
    const size_t index = owner_->sources_.output_index(*producer->second, input);
    if (index >= outputs.size()) return std::nullopt;
    return std::pair(graph_->values[outputs[index]].dtype,
                     owner_->retyping_->stored(*graph_, outputs[index]));
  }

  // `types` are the declared and the wanted one. With none, the declared type is wanted.
  std::string read_as(const std::string& input, std::optional<std::pair<DType, DType>> types) {
    const auto given = types_of(input);
    if (!given && !types) return input;
    const DType stored = given ? given->second : types->first;
    const DType wanted = types ? types->second : given->first;
    if (stored == wanted) return input;
    std::string name = fmt::format("{}/{}", input, name_of(format_of(wanted)));
    std::ranges::replace(name, ':', '_');
    if (casts_.insert(name).second) {
      NodeDef& cast = *result_.add_node_def();
      cast.set_name(name);
      cast.set_op("Cast");
      cast.add_input(input);
      set_type_attribute(cast, "SrcT", stored);
      set_type_attribute(cast, "DstT", wanted);
    }
    return name + ":y:0";
  }

  void add_node(const NodeDef& source, FunctionDefLibrary& library) {
    NodeDef node = source;
    const NodeId id = id_of(source);
    for (int at = 0; at < node.input_size() && !node.input(at).starts_with('^'); ++at) {
      std::optional<std::pair<DType, DType>> types;
      if (is_converted(id) && at < std::ssize(graph_->nodes[id].inputs)) {
        types = {graph_->values[graph_->nodes[id].inputs[at]].dtype,
                 owner_->retyping_->wanted(*graph_, id, at)};
        if (adapts_to_its_input(graph_->nodes[id])) types->second = types->first;
      }
      node.set_input(at, read_as(node.input(at), types));
    }
    if (is_converted(id) &&
        !graph_->nodes[id].is_one_of({OpKind::shape, OpKind::size, OpKind::rank}))
      apply_type(node, owner_->retyping_->types.at(id));
    owner_->convert_functions_of(node, qualified_name(caller_, node.name()), library);
    *result_.add_node_def() = std::move(node);
  }

  FunctionRetyper* owner_;
  const Graph* graph_;
  const FunctionDef* source_;
  std::string caller_;
  std::map<std::string, const NodeDef*> nodes_;
  std::set<std::string> casts_;
  FunctionDef result_;
};

FunctionRetyper::FunctionRetyper(const Reading& reading, const Retyping& retyping)
    : graph_(&reading.graph), retyping_(&retyping), sources_(reading.model->graph_def().library()) {
  for (const Part& part : reading.functions) {
    for (size_t op = 0; op < part.body.size(); ++op) {
      const NodeId id = node_of(reading.graph, part, op);
      if (id != no_node) ids_[{part.body[op].node, part.body[op].name}] = id;
    }
  }
}

void FunctionRetyper::convert_functions_of(NodeDef& node, const std::string& name,
                                           FunctionDefLibrary& library) {
  const auto convert = [&](std::string& function) {
    const FunctionDef* source = sources_.find(function);
    if (source == nullptr) return;
    FunctionDef copy = Copy(*this, *source, name).converted(library);
    function += fmt::format("_mixed_{}", library.function_size());
    copy.mutable_signature()->set_name(function);
    *library.add_function() = std::move(copy);
  };
  convert(*node.mutable_op());
  // Only these were read, and so are known to end.
  if (!node.op().ends_with("If") && !node.op().ends_with("While") &&
      !node.op().ends_with("PartitionedCall"))
    return;
  for (const char* role : {"cond", "body", "then_branch", "else_branch", "f"}) {
    if (find_attribute(node, role) != nullptr)
      convert(*(*node.mutable_attr())[role].mutable_func()->mutable_name());
  }
}

void set_type_attribute(NodeDef& node, const char* name, DType type) {
  (*node.mutable_attr())[name].set_type(code_of(type));
}

void apply_type(NodeDef& node, DType type) {
  // The first version is FP32 alone.
  if (type != DType::f32 && (node.op() == "FusedBatchNorm" || node.op() == "FusedBatchNormGrad")) {
    node.set_op(node.op() + "V2");
    set_type_attribute(node, "U", DType::f32);
  }
  for (const char* name : {"T", "Tparams", "Ta", "Tb", "Tout", "TInput", "DstT"}) {
    const AttrValue* given = find_attribute(node, name);
    if (given != nullptr && is_float_code(given->type())) set_type_attribute(node, name, type);
  }
}

NodeId node_of(const Graph& graph, const Part& part, size_t op) {
  if (part.body[op].node == nullptr || part.outputs[op].empty()) return no_node;
  const NodeId id = graph.values[part.outputs[op][0]].producer;
  return id != no_node && graph.nodes[id].name == part.body[op].name ? id : no_node;
}

}  // namespace opdiff::tf
