#include "compare/lineage.h"

#include <queue>
#include <set>

namespace opdiff {

Lineage::Lineage(const RunContext& context, const FirstPass& first_pass)
    : context_(&context), first_pass_(&first_pass) {
  for (const NodeId id : context.program->nodes()) {
    for (const Link& link : links_of(context.node(id))) linked_[link.to].push_back(link.from);
  }
}

ValueIds Lineage::parents_of(ValueId id) const {
  if (id == no_value || context_->program->given(id) != nullptr) return {};
  ValueIds parents = linked_.contains(id) ? linked_.at(id) : ValueIds();
  const NodeId producer = context_->graph().values[id].producer;
  if (producer != no_node) {
    // A branch's condition, or a loop's count and condition, bears on all its results.
    const Node& node = context_->node(producer);
    const auto read = node.control == Control::loop ? node.inputs.begin() + 2 : node.inputs.end();
    parents.insert(parents.end(), node.inputs.begin(), read);
  }
  std::erase(parents, no_value);
  return parents;
}

bool Lineage::is_reported(ValueId id) const {
  const TensorReport& tensor = first_pass_->tensors[id];
  return tensor.reference || tensor.target || context_->program->feeds().contains(id);
}

std::vector<std::string> Lineage::inputs_of(NodeId id) const {
  const Node& node = context_->node(id);
  ValueIds queue;
  std::set<ValueId> seen;
  const auto visit_parents = [&](ValueId child) {
    for (const ValueId parent : parents_of(child)) {
      if (seen.insert(parent).second) queue.push_back(parent);
    }
  };
  for (const ValueId output : node.outputs) visit_parents(output);
  // Each op of a chain that fills a list would otherwise name all that the list holds.
  const size_t most = queue.size() + 16;
  std::vector<std::string> names;
  for (size_t next = 0; next < queue.size() && names.size() < most; ++next) {
    const ValueId value = queue[next];
    is_reported(value) ? names.push_back(context_->graph().values[value].name)
                       : visit_parents(value);
  }
  return names;
}

std::vector<std::string> Lineage::path_from(const CulpritSite& site,
                                            const std::vector<OutputReport>& outputs) const {
  const Graph& graph = context_->graph();
  using Lead = std::tuple<int64_t, ValueId, ValueId>;  // cost, value, the value that it leads to
  std::priority_queue<Lead, std::vector<Lead>, std::greater<>> leads;
  constexpr int64_t sound_output = INT32_MAX;
  for (const OutputReport& output : outputs) {
    if (const std::optional<ValueId> id = graph.find(output.tensor.name))
      leads.emplace(output.is_sound() ? sound_output : 0, *id, no_value);
  }
  const auto is_culprit = [&](const Value& value) {
    return site.node == no_node ? value.name == site.culprit.op.name : value.producer == site.node;
  };
  std::map<ValueId, ValueId> onward;
  while (!leads.empty()) {
    const auto [cost, id, next] = leads.top();
    leads.pop();
    if (!onward.emplace(id, next).second) continue;
    if (is_culprit(graph.values[id])) return names_along(onward, id);
    for (const ValueId parent : parents_of(id)) {
      const bool drifts = first_pass_->tensors[parent].drift > context_->tolerance;
      leads.emplace(cost + (drifts ? 1 : 100), parent, id);
    }
  }
  return {};
}

std::vector<std::string> Lineage::names_along(const std::map<ValueId, ValueId>& onward,
                                              ValueId start) const {
  std::vector<std::string> names;
  for (ValueId id = start; id != no_value; id = onward.at(id)) {
    if (is_reported(id) || onward.at(id) == no_value)
      names.push_back(context_->graph().values[id].name);
  }
  return names;
}

}  // namespace opdiff
