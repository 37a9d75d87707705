#include "import/onnx/node_order.h"

#include <onnx.pb.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/text.h"
#include "graph/graph.h"

namespace opdiff::onnx {
namespace {

std::set<std::string> free_names(const GraphProto& graph) {
  std::set<std::string> names;
  for (const ValueInfoProto& output : graph.output()) names.insert(output.name());
  for (const NodeProto& node : graph.node()) {
    for (std::string& name : names_read_by(node)) names.insert(std::move(name));
  }
  for (const ValueInfoProto& input : graph.input()) names.erase(input.name());
  for (const TensorProto& tensor : graph.initializer()) names.erase(tensor.name());
  for (const SparseTensorProto& sparse : graph.sparse_initializer()) {
    names.erase(sparse.values().name());
  }
  for (const NodeProto& node : graph.node()) {
    for (const std::string& output : node.output()) names.erase(output);
  }
  return names;
}

}  // namespace

std::string name_of(const NodeProto& node) {
  if (!node.name().empty()) return node.name();
  const auto output = std::ranges::find(node.output(), false, &std::string::empty);
  return output == node.output().end() ? node.op_type() : *output;
}

std::vector<std::string> names_read_by(const NodeProto& node) {
  std::vector<std::string> names(node.input().begin(), node.input().end());
  for (const AttributeProto& attribute : node.attribute()) {
    for (const std::string& name : free_names(attribute.g())) names.push_back(name);
  }
  return names;
}

std::vector<const NodeProto*> nodes_in_order(const GraphProto& graph) {
  std::unordered_map<std::string_view, size_t> producers;
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string& output : graph.node(index).output()) producers.emplace(output, index);
  }
  producers.erase("");
  std::vector<std::vector<size_t>> predecessors;
  for (const NodeProto& node : graph.node()) {
    std::vector<size_t>& earlier = predecessors.emplace_back();
    for (const std::string& name : names_read_by(node)) {
      const auto producer = producers.find(name);
      if (producer != producers.end()) earlier.push_back(producer->second);
    }
  }
  std::vector<const NodeProto*> nodes;
  for (const size_t index : stable_topological_order(predecessors)) {
    nodes.push_back(&graph.node(static_cast<int>(index)));
  }
  if (nodes.size() == predecessors.size()) return nodes;

  const std::set<const NodeProto*> placed(nodes.begin(), nodes.end());
  std::vector<std::string> stuck;
  for (const NodeProto& node : graph.node()) {
    if (!placed.contains(&node)) stuck.push_back(name_of(node));
  }
  throw InputError("its nodes form a cycle, which holds up {}", listed(stuck));
}

}  // namespace opdiff::onnx
