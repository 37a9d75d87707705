#pragma once

// A graph or a function as one list of ops, with every call replaced by what it calls. That lets a
// run leave out what it does not need, and a policy paint across calls, as TensorFlow's does.

#include <tensorflow.pb.h>

#include <string>
#include <unordered_map>
#include <vector>

namespace opdiff::tf {

struct Port {
  size_t op;
  size_t index;

  bool operator==(const Port&) const = default;
};

struct Op {
  std::string name;
  // Null for either end of a call, which hands on its inputs as its outputs.
  const NodeDef* node = nullptr;
  std::vector<Port> inputs;
  std::vector<size_t> controls;
  std::string flaw;           // why its inputs cannot be found
  bool ends_call = false;     // its first control is then the call's start
  bool is_outermost = false;  // it gives the outputs of a node of the graph itself

  // Also true of the variant for references, as RefSwitch is to Switch.
  bool is(std::string_view type) const;
};

// In a function's body, the first op gives the arguments and the last one the results.
using Body = std::vector<Op>;

class Library {
 public:
  explicit Library(const FunctionDefLibrary& library);

  const FunctionDef* find(const std::string& name) const;

  // Which of the node's outputs the text of an input means.
  size_t output_index(const NodeDef& node, std::string_view input) const;
  // Whether it, or a function that it runs, has an op that writes a variable.
  bool may_write(const NodeDef& node, int depth = 0);

  // Both throw InputError. A function's ops get their caller's name before their own.
  Body flatten(const GraphDef& graph);
  Body flatten(const FunctionDef& function, const std::string& caller);

 private:
  friend class Flattener;

  std::unordered_map<std::string_view, const FunctionDef*> functions_;
  std::unordered_map<const FunctionDef*, bool> writers_;
  size_t op_count_ = 0;
};

// The name that a node of a function has in the graph.
std::string qualified_name(const std::string& caller, const std::string& name);

// Follows a port back through calls and Identity ops.
Port origin_of(const Body& body, Port port);

}  // namespace opdiff::tf
