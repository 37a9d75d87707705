#pragma once

#include <optional>

#include "graph/binder.h"

namespace opdiff::tf {

class AttrValue;
class NodeDef;

// What an op's row sees of its node. An attribute with no fallback is required; a SavedModel leaves
// out those that have their default.
class Binding : public Binder {
 public:
  // The outputs have the type that the node declares, or else that of its first float input.
  Binding(const NodeDef& proto, const Graph& graph, Node& node, size_t outputs);

  const std::string& op_type() const { return node_->type; }

  bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, std::optional<float> fallback = {});
  std::string text(std::string_view name, std::optional<std::string> fallback = {});
  // A list that is left out is empty.
  Ints integers(std::string_view name);
  DType type(std::string_view name, std::optional<DType> fallback = {});
  std::vector<DType> types(std::string_view name);
  // None if it is left out or its rank is unknown. An unknown size is -1.
  std::optional<Shape> shape(std::string_view name);

  // The value of an input that is a constant of one element.
  std::optional<int64_t> constant_integer(size_t input) const;
  // Leaves an attribute out when graphs are compared.
  void unnote(const std::string& name) { node_->attributes.erase(name); }

  // For an op whose number of outputs is not fixed.
  void gives(int64_t count);
  // The others are not computed for its sake.
  void reads_only(size_t inputs);
  // The outputs from this one on stay in FP32.
  void keeps_outputs_exact(size_t first) { node_->first_exact_output = first; }
  // The outputs from this one on are a kernel's own business, and differ between devices.
  void has_scratch_outputs(size_t first) { node_->first_scratch_output = first; }
  void merges() { node_->merges = true; }

  // Throws UnsupportedError.
  void require_all_read() const;

 private:
  const AttrValue* find(std::string_view name, int kind, bool required);

  const NodeDef* proto_;
  DType declared_;
};

}  // namespace opdiff::tf
