#include "graph/program.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace opdiff {

Program::Program(const Graph& graph, ValueIds outputs, Feeds feeds, const ValueIds& also)
    : graph_(&graph),
      outputs_(std::move(outputs)),
      feeds_(std::move(feeds)),
      needed_(graph.values.size()),
      pinned_(graph.values.size()) {
  for (const ValueId output : outputs_) pin(output);
  main_ = schedule(graph.main, outputs_, also);
  list_nodes(main_);
  seed_gradients(graph.gradient_seeds);
}

Program Program::span(const ValueIds& outputs, const Feeds& known) const {
  Feeds feeds = feeds_;
  feeds.insert(known.begin(), known.end());
  for (const ValueId id : outputs) feeds.erase(id);
  Program part(*graph_, outputs, std::move(feeds));
  part.seed_gradients(gradient_seeds_);
  part.loss_scale_ = loss_scale_;
  part.random_seed_ = random_seed_;
  part.abandoned_ = abandoned_;
  return part;
}

void Program::seed_gradients(const ValueIds& seeds) {
  gradient_seeds_ = seeds;
  gradients_.assign(graph_->values.size(), false);
  if (seeds.empty()) return;
  for (const ValueId seed : seeds) gradients_[seed] = true;
  for (const Instruction& instruction : main_.instructions) {
    const Node& node = graph_->nodes[instruction.node];
    if (std::ranges::none_of(reads_of(*graph_, node), [&](ValueId id) { return gradients_[id]; }))
      continue;
    for (const ValueId output : node.outputs) {
      if (graph_->holds_floats(output)) gradients_[output] = true;
    }
  }
}

bool Program::is_gradient_seed(ValueId id) const {
  return std::ranges::count(gradient_seeds_, id) > 0;
}

bool Program::has_gradients() const {
  return std::ranges::any_of(outputs_, [&](ValueId id) { return gradients_[id]; });
}

Schedule Program::schedule(const Region& region, const ValueIds& outputs, const ValueIds& also) {
  std::unordered_set<ValueId> local;
  for (const NodeId id : region.nodes) {
    local.insert(graph_->nodes[id].outputs.begin(), graph_->nodes[id].outputs.end());
  }
  // Going backwards, the first reader met is the last to run.
  std::unordered_set<ValueId> live(outputs.begin(), outputs.end());
  const std::unordered_set<ValueId> asked(also.begin(), also.end());
  Schedule result;
  for (const NodeId id : std::views::reverse(region.nodes)) {
    const Node& node = graph_->nodes[id];
    const auto wanted = [&](ValueId value) { return live.contains(value) && !given(value); };
    const auto is_asked = [&](ValueId value) { return asked.contains(value) && !given(value); };
    if (std::ranges::none_of(node.outputs, wanted) && std::ranges::none_of(node.outputs, is_asked))
      continue;
    Instruction instruction{.node = id};
    std::ranges::copy_if(node.outputs, std::back_inserter(instruction.released),
                         [&](ValueId value) { return value != no_value && !wanted(value); });
    for (const ValueId read : reads_of(*graph_, node)) {
      if (live.insert(read).second && local.contains(read)) instruction.released.push_back(read);
    }
    for (const Region& inner : node.regions) {
      instruction.regions.push_back(schedule(inner, inner.outputs));
    }
    result.instructions.push_back(std::move(instruction));
  }
  std::ranges::reverse(result.instructions);
  for (const ValueId value : live) needed_[value] = true;
  return result;
}

void Program::list_nodes(const Schedule& schedule) {
  for (const Instruction& instruction : schedule.instructions) {
    for (const Schedule& inner : instruction.regions) list_nodes(inner);
    nodes_.push_back(instruction.node);
  }
}

ValueIds Program::open_inputs() const {
  ValueIds open;
  std::ranges::copy_if(graph_->main.inputs, std::back_inserter(open), [&](ValueId id) {
    return needed_[id] && given(id) == nullptr && graph_->values[id].foreign_type.empty();
  });
  return open;
}

const Array* Program::given(ValueId id) const {
  const auto fed = feeds_.find(id);
  if (fed != feeds_.end()) return &fed->second;
  const std::optional<Array>& constant = graph_->values[id].constant;
  return constant ? &*constant : nullptr;
}

}  // namespace opdiff
