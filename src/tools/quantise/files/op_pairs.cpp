#include "tools/quantise/files/op_pairs.h"

#include <set>

namespace opdiff {
namespace {

bool could_stand_for(const Node& node, const Node& original) {
  if (!node.quantised) return node.type == original.type;
  if (node.quantised->multiplies) return multiplies(original.role);
  return node.type.find(original.type) != std::string::npos;
}

class NameMatcher {
 public:
  NameMatcher(const Program& original, const Program& file)
      : original_(&original.graph()), file_(&file) {
    for (const NodeId id : original.nodes()) by_name_.emplace(original_->nodes[id].name, id);
  }

  std::map<NodeId, NodeId> run() && {
    const auto each_unpaired = [&](auto pair) {
      for (const NodeId id : file_->nodes()) {
        const Node& node = file_->graph().nodes[id];
        if (!is_quantiser(node) && !pairs_.contains(id)) pair(id, node);
      }
    };
    each_unpaired([&](NodeId id, const Node& node) { try_name(id, node.name); });
    each_unpaired([&](NodeId id, const Node& node) {
      std::string name = node.name;
      for (size_t cut = name.rfind('_'); cut != std::string::npos; cut = name.rfind('_')) {
        name.resize(cut);
        if (try_name(id, name)) break;
      }
    });
    each_unpaired([&](NodeId id, const Node& node) {
      if (node.outputs.empty() || node.outputs[0] == no_value) return;
      if (const auto namesake = original_->find(file_->graph().values[node.outputs[0]].name))
        try_op(id, original_->values[*namesake].producer);
    });
    return std::move(pairs_);
  }

 private:
  bool try_name(NodeId id, const std::string& name) {
    return by_name_.contains(name) && try_op(id, by_name_.at(name));
  }

  bool try_op(NodeId id, NodeId candidate) {
    if (candidate == no_node) return false;
    const Node& node = file_->graph().nodes[id];
    const Node& original = original_->nodes[candidate];
    if (can_be_dropped(original) && !can_be_dropped(node) && original.inputs[0] != no_value)
      return try_op(id, original_->values[original.inputs[0]].producer);
    if (!could_stand_for(node, original) || !taken_.insert(candidate).second) return false;
    pairs_[id] = candidate;
    return true;
  }

  const Graph* original_;
  const Program* file_;
  std::map<std::string, NodeId> by_name_;
  std::set<NodeId> taken_;
  std::map<NodeId, NodeId> pairs_;
};

}  // namespace

Readers readers_in(const Program& program) {
  Readers readers(program.graph().values.size());
  for (const NodeId id : program.nodes()) {
    for (const ValueId input : program.graph().nodes[id].inputs) {
      if (input != no_value) readers[input].push_back(id);
    }
  }
  return readers;
}

bool is_quantiser(const Node& node) {
  return node.quantised && node.is_one_of({OpKind::quantise, OpKind::dequantise});
}

bool is_any_product(const Node& node) {
  return multiplies(node.role) || (node.quantised && node.quantised->multiplies);
}

std::map<NodeId, NodeId> pair_ops_by_name(const Program& original, const Program& file) {
  return NameMatcher(original, file).run();
}

}  // namespace opdiff
