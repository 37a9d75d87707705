#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <initializer_list>
#include <set>
#include <string>

#include "graph/graph.h"

namespace opdiff {

// What an op's row can say of its node at load, in any format. It notes which attributes were read,
// so that one which nobody understood makes the node unsupported instead of silently wrong.
class Binder {
 public:
  Binder(const Graph& graph, Node& node) : graph_(&graph), node_(&node) {}

  size_t input_count() const { return node_->inputs.size(); }
  size_t output_count() const { return output_types_.size(); }
  const std::string& name() const { return node_->name; }
  bool has_input(size_t index) const {
    return index < input_count() && node_->inputs[index] != no_value;
  }
  DType input_type(size_t index) const {
    return has_input(index) ? graph_->values[node_->inputs[index]].dtype : DType::f32;
  }

  void ignore(std::string_view name) { read_.emplace(name); }

  void yields(DType type, size_t output = 0) {
    if (output < output_types_.size()) output_types_[output] = type;
  }
  void keeps_exact(std::initializer_list<size_t> inputs) { node_->exact_inputs = inputs; }
  void truncates() { node_->truncates = true; }
  void rounds() { node_->rounds = true; }
  void ranks(Ranking ranking) { node_->ranking = ranking; }
  void looks_up(int64_t axis) { node_->lookup_axis = axis; }
  void is_random() { node_->first_scratch_output = 0; }
  // Its last input becomes a key, which differs between runs' seeds and between iterations.
  void takes_random_key() { node_->inputs.push_back(graph_->random_key); }

  const std::vector<DType>& output_types() const { return output_types_; }

 protected:
  // A default is noted like a value in the file, so that two graphs compare by meaning.
  template <class T>
  T noted(std::string_view name, T value) {
    node_->attributes[std::string(name)] = fmt::format("{}", value);
    return value;
  }

  // Tools keep their own notes in attributes that begin with an underscore.
  void require_read(const std::string& name) const {
    if (!read_.contains(name) && !name.starts_with('_')) {
      throw UnsupportedError("attribute \"{}\"", name);
    }
  }

  const Graph* graph_;
  Node* node_;
  std::vector<DType> output_types_;

 private:
  std::set<std::string, std::less<>> read_;
};

}  // namespace opdiff
