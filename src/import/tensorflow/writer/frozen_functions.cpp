#include "import/tensorflow/writer/frozen_functions.h"

#include <algorithm>

#include "core/error.h"

namespace opdiff::tf {
namespace {

constexpr int deepest_thaw = 64;

using Positions = std::map<int, DType>;

void thaw_call(NodeDef& node, const Positions& tensors, FunctionDefLibrary& library, int depth);

bool is_while(const NodeDef& node) { return node.op().ends_with("While"); }

// `tensors` has their types by the text of an input, and gains those that the node hands on.
void thaw_inner_node(NodeDef& node, std::map<std::string, DType>& tensors,
                     FunctionDefLibrary& library, int depth) {
  Positions read;
  for (int at = 0; at < node.input_size(); ++at) {
    if (tensors.contains(node.input(at))) read[at] = tensors.at(node.input(at));
  }
  if (read.empty()) return;
  node.clear_experimental_type();
  node.mutable_attr()->erase("_output_shapes");
  if (has_function(node)) {
    thaw_call(node, read, library, depth + 1);
    for (const auto& [at, type] : is_while(node) ? read : Positions())
      tensors[fmt::format("{}:output:{}", node.name(), at)] = type;
    return;
  }
  if (node.op() != "Identity" && node.op() != "ReadVariableOp")
    throw UnsupportedError("{} ({}) takes a variable inside a function; freeze the graph first",
                           node.name(), node.op());
  if (node.op() == "Identity") tensors[node.name() + ":output:0"] = read.begin()->second;
  node.set_op("Identity");
  node.mutable_attr()->erase("dtype");
  (*node.mutable_attr())["T"].set_type(code_of(read.begin()->second));
}

void become_tensor(ArgDef& argument, DType type) {
  ArgDef plain;
  plain.set_name(argument.name());
  plain.set_type(code_of(type));
  argument = std::move(plain);
}

FunctionDef thawed(FunctionDef function, const Positions& arguments, FunctionDefLibrary& library,
                   int depth) {
  OpDef& signature = *function.mutable_signature();
  std::map<std::string, DType> tensors;
  for (const auto& [at, type] : arguments) {
    if (at < 0 || at >= signature.input_arg_size())
      throw UnsupportedError("{} lacks argument {}", signature.name(), at);
    become_tensor(*signature.mutable_input_arg(at), type);
    tensors[signature.input_arg(at).name()] = type;
  }
  // These tell the shapes of handles.
  function.clear_arg_attr();
  function.clear_resource_arg_unique_id();
  function.mutable_attr()->erase("_input_shapes");
  for (NodeDef& node : *function.mutable_node_def()) thaw_inner_node(node, tensors, library, depth);
  // ReadVariableOp and Identity name their results differently.
  std::map<std::string, std::string> renamed;
  for (const NodeDef& node : function.node_def()) {
    if (node.op() == "Identity") renamed[node.name() + ":value:0"] = node.name() + ":output:0";
  }
  const auto follow = [&](std::string& text) {
    text = renamed.contains(text) ? renamed.at(text) : text;
  };
  for (NodeDef& node : *function.mutable_node_def())
    std::ranges::for_each(*node.mutable_input(), follow);
  for (ArgDef& result : *signature.mutable_output_arg()) {
    std::string& source = (*function.mutable_ret())[result.name()];
    follow(source);
    if (tensors.contains(source)) become_tensor(result, tensors.at(source));
  }
  return function;
}

void thaw_call(NodeDef& node, const Positions& tensors, FunctionDefLibrary& library, int depth) {
  if (depth > deepest_thaw)
    throw UnsupportedError("functions that nest over {} deep", deepest_thaw);
  auto& attributes = *node.mutable_attr();
  AttrValue::ListValue& types = *attributes[is_while(node) ? "T" : "Tin"].mutable_list();
  Positions arguments;
  for (const auto& [input, type] : tensors) {
    // The first input of an If is its condition.
    const int at = input - (node.op().ends_with("If") ? 1 : 0);
    arguments[at] = type;
    if (at >= 0 && at < types.type_size()) types.set_type(at, code_of(type));
  }
  if (is_while(node)) attributes.erase("output_shapes");
  for (const char* role : {"cond", "body", "then_branch", "else_branch", "f"}) {
    if (find_attribute(node, role) == nullptr) continue;
    std::string& name = *attributes[role].mutable_func()->mutable_name();
    const auto found = std::ranges::find_if(
        library.function(), [&](const FunctionDef& x) { return x.signature().name() == name; });
    if (found == library.function().end())
      throw UnsupportedError("the graph lacks function {}", name);
    FunctionDef copy = thawed(*found, arguments, library, depth);
    name += fmt::format("_frozen_{}", library.function_size());
    copy.mutable_signature()->set_name(name);
    *library.add_function() = std::move(copy);
  }
}

}  // namespace

void thaw_arguments(NodeDef& node, const std::map<int, DType>& tensors,
                    FunctionDefLibrary& library) {
  thaw_call(node, tensors, library, 0);
}

}  // namespace opdiff::tf
