#pragma once

// The lists by which TensorFlow's automatic mixed precision sorts ops.

#include <functional>
#include <map>
#include <string>

#include "graph/graph.h"
#include "opdiff/facts/policy.h"

namespace opdiff {

// TensorFlow's name for the op that does what this node does.
std::string_view tensorflow_type(const Graph& graph, const Node& node);

using fact::AmpList;

class AmpLists {
 public:
  // Gives a variable's value, or null.
  using Environment = std::function<const char*(const char*)>;

  // Those of TensorFlow 2.19.
  AmpLists();
  // With the changes that TensorFlow's variables ask for. Throws InputError.
  explicit AmpLists(const Environment& environment);

  // A variable may name an ONNX op by its own type too.
  AmpList of(const Graph& graph, const Node& node) const;
  // The variables that were set, each as NAME=VALUE.
  const std::vector<std::string>& changes() const { return changes_; }

 private:
  void enlist(const std::string& type, AmpList list);

  bool forces_all_ = false;
  std::map<std::string, AmpList, std::less<>> lists_;
  std::vector<std::string> changes_;
};

}  // namespace opdiff
