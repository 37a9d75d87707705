#include "import/tensorflow/variables/writes.h"

#include <algorithm>
#include <ranges>

#include "import/tensorflow/types.h"

namespace opdiff::tf {
namespace {

using Marks = std::vector<bool>;

bool any_marked(const Marks& marks, const ValueIds& ids) {
  return std::ranges::any_of(ids, [&](ValueId id) { return id != no_value && marks[id]; });
}

void mark_all(Marks& marks, const ValueIds& ids) {
  for (const ValueId id : ids) {
    if (id != no_value) marks[id] = true;
  }
}

// The results of the backward pass's own ops. A tape adds up a tensor's gradients outside its
// scope.
Marks backward_values(const Graph& graph) {
  Marks seeded(graph.values.size());
  Marks backward(graph.values.size());
  mark_all(seeded, graph.gradient_seeds);
  for (const NodeId id : graph.main.nodes) {
    const Node& node = graph.nodes[id];
    if (!any_marked(seeded, reads_of(graph, node))) continue;
    mark_all(seeded, node.outputs);
    const bool is_in_scope = node.name.find("gradient_tape/") != std::string::npos ||
                             node.name.find("gradients/") != std::string::npos ||
                             node.name.find("_grad/") != std::string::npos;
    if (is_in_scope || (node.kind == OpKind::add_many && any_marked(backward, node.inputs)))
      mark_all(backward, node.outputs);
  }
  return backward;
}

// What leaves the backward pass on its way to a write.
ValueIds gradients_behind(const Graph& graph, const ValueIds& written) {
  const Marks backward = backward_values(graph);
  Marks leads_to_write(graph.values.size());
  Marks leads_backward(graph.values.size());
  Marks leaves(graph.values.size());
  mark_all(leads_to_write, written);
  for (const NodeId id : std::views::reverse(graph.main.nodes)) {
    const Node& node = graph.nodes[id];
    if (!any_marked(leads_to_write, node.outputs)) continue;
    const ValueIds reads = reads_of(graph, node);
    mark_all(leads_to_write, reads);
    const bool stays =
        any_marked(backward, node.outputs) || any_marked(leads_backward, node.outputs);
    mark_all(stays ? leads_backward : leaves, reads);
  }
  ValueIds gradients;
  for (ValueId id = 0; id < std::ssize(leaves); ++id) {
    if (leaves[id] && backward[id] && graph.holds_floats(id)) gradients.push_back(id);
  }
  return gradients;
}

// Inside a function a variable's node is named for the op that reads it first.
std::map<ValueId, std::string> shared_names(const Reading& reading) {
  std::map<ValueId, std::string> names;
  for (size_t op = 0; op < reading.body.size(); ++op) {
    if (!reading.body[op].is("VarHandleOp") || reading.outputs[op].empty()) continue;
    const AttrValue* name = find_attribute(*reading.body[op].node, "shared_name");
    if (name != nullptr && !name->s().empty()) names[reading.outputs[op][0]] = name->s();
  }
  return names;
}

// It reads the variable's old value too, so that the update can be told from the result.
ValueId add_final_value(Graph& graph, std::string name, ValueId variable, ValueId version) {
  while (graph.names.contains(name)) name += '_';
  const auto id = static_cast<ValueId>(graph.values.size());
  graph.main.nodes.push_back(static_cast<NodeId>(graph.nodes.size()));
  graph.values.push_back(
      {.name = name, .dtype = graph.values[variable].dtype, .producer = graph.main.nodes.back()});
  graph.nodes.push_back({.name = name,
                         .type = "Identity",
                         .kind = OpKind::identity,
                         .inputs = {version, variable},
                         .outputs = {id},
                         .role = Role::move,
                         .lowering = [](const Operands& in) { return in[0]; },
                         .implied = true,
                         .housekeeping = true,
                         .exact_inputs = {0, 1},
                         .first_exact_output = 0});
  return graph.names[name] = id;
}

}  // namespace

void adopt_tape(Graph& graph, const std::vector<std::string>& updates) {
  graph.is_converted = true;
  for (const Node& node : graph.nodes) {
    if (node.type != "NoOp" && !node.outputs.empty()) graph.loose_ends.push_back(node.outputs[0]);
  }
  for (size_t at = 0; at + 2 < updates.size(); at += 3) {
    const std::optional<ValueId> after = graph.find(updates[at + 1]);
    const std::optional<ValueId> before = graph.find(updates[at + 2]);
    if (!after || !before) throw InputError("nothing defines the values of \"{}\"", updates[at]);
    graph.main.outputs.push_back(add_final_value(graph, "written/" + updates[at], *before, *after));
  }
}

void add_written_outputs(Reading& reading, const State& state) {
  Graph& graph = reading.graph;
  const std::map<ValueId, std::string> names = shared_names(reading);
  ValueIds written;
  for (const auto& [variable, version] : state.versions()) {
    if (!graph.values[variable].foreign_type.empty()) continue;
    const std::string name =
        names.contains(variable) ? names.at(variable) : graph.values[variable].name;
    written.push_back(add_final_value(graph, "written/" + name, variable, version));
  }
  if (written.empty()) return;
  std::ranges::copy(gradients_behind(graph, written), std::back_inserter(graph.main.outputs));
  std::ranges::copy(written, std::back_inserter(graph.main.outputs));
}

}  // namespace opdiff::tf
