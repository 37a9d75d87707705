#pragma once

#include <map>
#include <set>

#include "import/onnx/writer/tensor_placer.h"

namespace opdiff::onnx {

// Adds nodes and constants to a graph, under names that are not taken.
class NodeBuilder {
 public:
  using Names = std::vector<std::string>;
  using Integers = std::map<std::string, int64_t>;

  // All must outlive it.
  NodeBuilder(GraphProto& graph, TensorPlacer& placer, std::set<std::string>& taken)
      : graph_(&graph), placer_(&placer), taken_(&taken) {}

  NodeBuilder inside(GraphProto& inner) const { return {inner, *placer_, *taken_}; }
  // What is added from here on has a name that begins so.
  void set_stem(std::string stem) { stem_ = std::move(stem); }
  std::string fresh(std::string_view ending);

  // Each gives the name of the new tensor.
  std::string constant(std::string_view ending, const Array& array, Encoding encoding = {});
  std::string real(double value);
  std::string list(const Ints& values);
  std::string op(const std::string& type, const Names& inputs, const Integers& attributes = {});

  void add(NodeProto node) { *graph_->add_node() = std::move(node); }
  NodeProto& last() { return *graph_->mutable_node(graph_->node_size() - 1); }

 private:
  GraphProto* graph_;
  TensorPlacer* placer_;
  std::set<std::string>* taken_;
  std::string stem_;
};

void set_integer(NodeProto& node, const std::string& name, int64_t value);
void set_text(NodeProto& node, const std::string& name, const std::string& value);

}  // namespace opdiff::onnx
