#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace opdiff {

using Feeds = std::map<ValueId, Array>;

struct Schedule;

struct Instruction {
  NodeId node;
  ValueIds released;  // the values that nothing needs after it
  std::vector<Schedule> regions;
};

struct Schedule {
  std::vector<Instruction> instructions;
};

// The part of a graph that some outputs need, with its data. A feed cuts the graph at its value.
class Program {
 public:
  // The ops behind `also` run too.
  Program(const Graph& graph, ValueIds outputs, Feeds feeds, const ValueIds& also = {});

  const Graph& graph() const { return *graph_; }
  const ValueIds& outputs() const { return outputs_; }
  const Schedule& main() const { return main_; }
  // In the order of the file, each If or Loop after the nodes inside it.
  const std::vector<NodeId>& nodes() const { return nodes_; }

  // The graph's inputs that the outputs need, and that have no data yet.
  ValueIds open_inputs() const;
  void feed(ValueId id, Array data) { feeds_.insert_or_assign(id, std::move(data)); }
  const Feeds& feeds() const { return feeds_; }
  // A feed or a constant; null for a value that must be computed.
  const Array* given(ValueId id) const;

  // The ops that lead to these outputs from the nearest of `known`, with this program's data.
  Program span(const ValueIds& outputs, const Feeds& known) const;

  uint64_t random_seed() const { return random_seed_; }
  void seed_random_ops(uint64_t seed) { random_seed_ = seed; }

  // By default the seeds are the graph's own. What depends on one is a gradient.
  void seed_gradients(const ValueIds& seeds);

  bool is_gradient_seed(ValueId id) const;
  bool is_gradient(ValueId id) const { return gradients_[id]; }
  bool has_gradients() const;
  // Whoever reads a seed gets it multiplied by this.
  double loss_scale() const { return loss_scale_; }
  void scale_loss(double scale) { loss_scale_ = scale; }

  // Such an output counts only where its mask, which has data, is not zero.
  void mask_output(ValueId output, ValueId mask) { output_masks_[output] = mask; }
  const std::map<ValueId, ValueId>& output_masks() const { return output_masks_; }

  // A pinned value outlives its last use. The outputs are pinned.
  void pin(ValueId id) { pinned_[id] = true; }
  bool is_pinned(ValueId id) const { return pinned_[id]; }

  // Both sides skip an abandoned node, and all that depends on it.
  void abandon(NodeId id, fact::Omission reason) { abandoned_.emplace(id, std::move(reason)); }
  const std::map<NodeId, fact::Omission>& abandoned() const { return abandoned_; }

 private:
  Schedule schedule(const Region& region, const ValueIds& outputs, const ValueIds& also = {});
  void list_nodes(const Schedule& schedule);

  const Graph* graph_;
  ValueIds outputs_;
  Feeds feeds_;
  std::map<ValueId, ValueId> output_masks_;
  std::vector<bool> needed_;
  std::vector<bool> pinned_;
  uint64_t random_seed_ = 0;
  ValueIds gradient_seeds_;
  std::vector<bool> gradients_;
  double loss_scale_ = 1;
  Schedule main_;
  std::vector<NodeId> nodes_;
  std::map<NodeId, fact::Omission> abandoned_;
};

}  // namespace opdiff
