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
  std::string flaw;  // why its inputs cannot be found
  bool ends_call = false;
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

  // Both throw InputError. A function's ops get their caller's name before their own.
  Body flatten(const GraphDef& graph);
  Body flatten(const FunctionDef& function, const std::string& caller);

 private:
  friend class Flattener;

  std::unordered_map<std::string_view, const FunctionDef*> functions_;
  size_t op_count_ = 0;
};

// Follows a port back through calls and Identity ops.
Port origin_of(const Body& body, Port port);

}  // namespace opdiff::tf
