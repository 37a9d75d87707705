#include "import/tensorflow/body.h"

#include <algorithm>
#include <charconv>

#include "import/tensorflow/ops/op_table.h"
#include "import/tensorflow/types.h"

namespace opdiff::tf {
namespace {

// Calls within calls can make a small file unfold without bound.
constexpr size_t most_ops = 2'000'000;
constexpr int deepest_call = 64;
constexpr size_t most_outputs = 65'536;

// "node", "node:1", or in a function "node:output_name:1".
struct Reference {
  std::string_view node;
  std::string_view output;
  size_t index = 0;
};

Reference parse_reference(std::string_view text) {
  Reference reference{text};
  const size_t last = text.rfind(':');
  if (last == std::string_view::npos) return reference;
  const auto [end, error] = std::from_chars(text.data() + last + 1, text.end(), reference.index);
  if (error == std::errc() && end == text.end()) text = text.substr(0, last);
  const size_t first = text.find(':');
  reference.node = text.substr(0, first);
  if (first != std::string_view::npos) reference.output = text.substr(first + 1);
  return reference;
}

}  // namespace

// A function that was traced inside a scope often has that scope in its names already.
std::string qualified_name(const std::string& caller, const std::string& name) {
  if (caller.empty()) return name;
  for (size_t start = 0; start != std::string::npos;) {
    if (name.starts_with(caller.substr(start) + '/')) return caller.substr(0, start) + name;
    start = caller.find('/', start);
    if (start != std::string::npos) ++start;
  }
  return caller + '/' + name;
}

class Flattener {
 public:
  explicit Flattener(Library& library) : library_(&library) {}

  struct Named {
    const NodeDef* node;
    size_t entry;  // takes its inputs
    size_t exit;   // gives its outputs
  };
  struct Scope {
    std::unordered_map<std::string_view, Named> nodes;
    std::unordered_map<std::string_view, Port> arguments;
  };

  // Before any is unfolded, which would take seconds.
  void admit(const google::protobuf::RepeatedPtrField<NodeDef>& nodes) {
    library_->op_count_ += unfolded_size(nodes, 0) + 2;
    if (library_->op_count_ > most_ops)
      throw InputError("with its calls unfolded it has over {} nodes", most_ops);
  }

  void add_nodes(const google::protobuf::RepeatedPtrField<NodeDef>& nodes,
                 const std::string& caller, Scope& scope, int depth) {
    std::vector<Named> added;
    for (const NodeDef& node : nodes) {
      const std::string name = qualified_name(caller, node.name());
      const size_t entry = body.size();
      const FunctionDef* function = callee_of(node);
      function != nullptr ? add_call(*function, name, depth + 1) : add({name, &node});
      body.back().is_outermost = caller.empty();
      added.push_back({&node, entry, body.size() - 1});
      if (!scope.nodes.emplace(node.name(), added.back()).second) {
        throw InputError("two nodes are called \"{}\"", name);
      }
    }
    for (const Named& named : added) {
      for (const std::string& input : named.node->input()) connect(body[named.entry], input, scope);
    }
  }

  void add_call(const FunctionDef& function, const std::string& name, int depth) {
    const OpDef& signature = function.signature();
    if (depth > deepest_call) {
      throw InputError("function \"{}\" calls itself, or lies over {} calls deep", signature.name(),
                       deepest_call);
    }
    const size_t entry = body.size();
    add({name});
    Scope scope;
    for (const ArgDef& argument : signature.input_arg()) {
      scope.arguments.emplace(argument.name(), Port{entry, scope.arguments.size()});
    }
    add_nodes(function.node_def(), name, scope, depth);
    // An op with no inputs belongs to the loop or the branch that the call is in.
    for (Op& op : std::span(body).subspan(entry + 1)) {
      if (op.inputs.empty() && op.controls.empty()) op.controls.push_back(entry);
    }
    Op exit{.name = name, .controls = {entry}, .ends_call = true};
    for (const ArgDef& result : signature.output_arg()) {
      const auto found = function.ret().find(result.name());
      connect(exit, found == function.ret().end() ? result.name() : found->second, scope);
    }
    add(std::move(exit));
  }

  Body body;

 private:
  void add(Op op) { body.push_back(std::move(op)); }

  size_t unfolded_size(const google::protobuf::RepeatedPtrField<NodeDef>& nodes, int depth) {
    size_t total = 0;
    for (const NodeDef& node : nodes) {
      const FunctionDef* function = depth < deepest_call ? callee_of(node) : nullptr;
      // One that calls itself counts as empty here, and is refused as it unfolds.
      if (function != nullptr && sizes_.emplace(function, 0).second)
        sizes_[function] = unfolded_size(function->node_def(), depth + 1);
      total = std::min(total + (function != nullptr ? sizes_[function] + 2 : 1), most_ops + 1);
    }
    return total;
  }

  const FunctionDef* callee_of(const NodeDef& node) const {
    if (node.op() != "PartitionedCall" && node.op() != "StatefulPartitionedCall") {
      return library_->find(node.op());
    }
    const AttrValue* function = find_attribute(node, "f");
    return function != nullptr ? library_->find(function->func().name()) : nullptr;
  }

  void connect(Op& op, std::string_view input, const Scope& scope) const {
    const bool control = input.starts_with('^');
    const Reference reference = parse_reference(input.substr(control ? 1 : 0));
    const auto node = scope.nodes.find(reference.node);
    const auto argument = scope.arguments.find(reference.node);
    Port port{};
    if (argument != scope.arguments.end() && reference.output.empty()) {
      port = argument->second;
    } else if (node != scope.nodes.end() && reference.index < most_outputs) {
      port = {node->second.exit, library_->output_index(*node->second.node, input)};
    } else {
      if (op.flaw.empty()) op.flaw = fmt::format("nothing defines its input \"{}\"", input);
      return;
    }
    control ? op.controls.push_back(port.op) : op.inputs.push_back(port);
  }

  Library* library_;
  std::unordered_map<const FunctionDef*, size_t> sizes_;
};

bool Op::is(std::string_view type) const {
  if (node == nullptr) return false;
  const std::string_view own = node->op();
  return own == type || (own.starts_with("Ref") && own.substr(3) == type);
}

Library::Library(const FunctionDefLibrary& library) {
  for (const FunctionDef& function : library.function()) {
    functions_.emplace(function.signature().name(), &function);
  }
}

const FunctionDef* Library::find(const std::string& name) const {
  const auto found = functions_.find(name);
  return found == functions_.end() ? nullptr : found->second;
}

size_t Library::output_index(const NodeDef& node, std::string_view input) const {
  const Reference reference = parse_reference(input);
  std::vector<std::string_view> names;
  if (const FunctionDef* function = find(node.op())) {
    for (const ArgDef& result : function->signature().output_arg())
      names.emplace_back(result.name());
  } else if (const OpRow* row = find_op(node.op())) {
    names = words_of(row->outputs);
  }
  const auto found = std::ranges::find(names, reference.output);
  return (found == names.end() ? 0 : found - names.begin()) + reference.index;
}

bool Library::may_write(const NodeDef& node, int depth) {
  const auto writes = [&](const std::string& name) {
    const FunctionDef* function = find(name);
    if (function == nullptr || depth > deepest_call) return false;
    if (writers_.emplace(function, false).second) {
      writers_[function] = std::ranges::any_of(
          function->node_def(), [&](const NodeDef& inner) { return may_write(inner, depth + 1); });
    }
    return writers_[function];
  };
  const auto names_writer = [&](const auto& attribute) {
    return writes(attribute.second.func().name()) ||
           std::ranges::any_of(attribute.second.list().func(), writes, &NameAttrList::name);
  };
  return writes_variables(node.op()) || writes(node.op()) ||
         std::ranges::any_of(node.attr(), names_writer);
}

Body Library::flatten(const GraphDef& graph) {
  Flattener flattener(*this);
  Flattener::Scope scope;
  flattener.admit(graph.node());
  flattener.add_nodes(graph.node(), "", scope, 0);
  return std::move(flattener.body);
}

Body Library::flatten(const FunctionDef& function, const std::string& caller) {
  Flattener flattener(*this);
  flattener.admit(function.node_def());
  flattener.add_call(function, caller, 0);
  return std::move(flattener.body);
}

Port origin_of(const Body& body, Port port) {
  // The count ends a cycle.
  for (size_t steps = 0; steps < body.size(); ++steps) {
    const Op& op = body[port.op];
    const bool hands_on = op.node == nullptr || op.is("Identity") || op.is("IdentityN");
    if (!hands_on || port.index >= op.inputs.size()) break;
    port = op.inputs[port.index];
  }
  return port;
}

}  // namespace opdiff::tf
