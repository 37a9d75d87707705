#include "tools/quantise/files/owners.h"

namespace opdiff {
namespace {

// Such an op works on codes as well as on floats, and no tool quantises for its sake.
bool passes_codes(const Node& node) {
  return !node.inputs.empty() && !node.outputs.empty() && node.outputs[0] != no_value &&
         (can_be_dropped(node) ||
          node.is_one_of({OpKind::max_pool, OpKind::reshape, OpKind::transpose, OpKind::squeeze,
                          OpKind::unsqueeze, OpKind::identity}));
}

class Ownership {
 public:
  Ownership(const Quantising& quantising, const Program& program, const std::set<NodeId>& kept)
      : quantising_(&quantising),
        graph_(&program.graph()),
        kept_(&kept),
        readers_(readers_in(program)) {
    for (const auto& [edge, quantiser] : quantising.tensors) {
      if (quantiser.range) with_quantised_result_.insert(maker_of(edge));
    }
    for (const auto& [edge, constant] : quantising.constants) {
      if (!multiplies(graph_->nodes[edge.first].role)) continue;
      with_weights_.insert(edge.first);
      shares_quantisers_ &= with_quantised_result_.contains(edge.first);
    }
  }

  std::vector<NodeId> owners(const Edge& edge) const {
    const NodeId maker = maker_of(edge);
    const std::vector<NodeId> users =
        edge.first == no_node ? std::vector<NodeId>() : users_from(edge.first);
    const auto product =
        std::ranges::find_if(users, [&](NodeId id) { return multiplies(graph_->nodes[id].role); });
    NodeId first = users.empty() ? maker : users[0];
    if (shares_quantisers_ && with_weights_.contains(maker)) first = maker;
    if (product != users.end()) first = *product;
    if (first == no_node)
      first = edge.first == no_node ? graph_->values[edge.second].producer : edge.first;

    std::vector<NodeId> all{first};
    if (!shares_quantisers_ || !quantising_->tensors.at(edge).range) return all;
    const auto add = [&](NodeId id) {
      if (is_quantised(id) && std::ranges::count(all, id) == 0) all.push_back(id);
    };
    add(maker);
    for (const NodeId reader : readers_[value_of(edge)])
      std::ranges::for_each(users_from(reader), add);
    return all;
  }

 private:
  ValueId value_of(const Edge& edge) const {
    return edge.first == no_node ? static_cast<ValueId>(edge.second)
                                 : graph_->nodes[edge.first].inputs[edge.second];
  }

  NodeId maker_of(const Edge& edge) const {
    NodeId id = graph_->values[value_of(edge)].producer;
    // Where a Relu is still there, the quantiser after it is not that of the op before it.
    while (id != no_node && passes_codes(graph_->nodes[id]) &&
           !(can_be_dropped(graph_->nodes[id]) && kept_->contains(id)))
      id = graph_->values[graph_->nodes[id].inputs[0]].producer;
    return id;
  }

  // This op, or the first ops after it that compute.
  std::vector<NodeId> users_from(NodeId id) const {
    const Node& node = graph_->nodes[id];
    if (!passes_codes(node)) return {id};
    std::vector<NodeId> users;
    for (const NodeId reader : readers_[node.outputs[0]])
      std::ranges::copy(users_from(reader), std::back_inserter(users));
    return users;
  }

  // For its own sake, and not only as the neighbour of such an op.
  bool is_quantised(NodeId id) const {
    if (id == no_node || !with_quantised_result_.contains(id)) return false;
    const ValueIds& inputs = graph_->nodes[id].inputs;
    for (int64_t index = 0; index < std::ssize(inputs) && !with_weights_.contains(id); ++index) {
      if (graph_->holds_floats(inputs[index]) && !quantising_->tensors.contains({id, index}) &&
          !quantising_->constants.contains({id, index}))
        return false;
    }
    return true;
  }

  const Quantising* quantising_;
  const Graph* graph_;
  const std::set<NodeId>* kept_;
  Readers readers_;
  std::set<NodeId> with_quantised_result_;
  std::set<NodeId> with_weights_;
  bool shares_quantisers_ = true;
};

}  // namespace

std::map<Edge, std::vector<NodeId>> owners_of(const Quantising& quantising, const Program& program,
                                              const std::set<NodeId>& kept) {
  const Ownership ownership(quantising, program, kept);
  std::map<Edge, std::vector<NodeId>> owners;
  for (const auto& [edge, constant] : quantising.constants) owners[edge] = {edge.first};
  for (const auto& [edge, quantiser] : quantising.tensors) owners[edge] = ownership.owners(edge);
  return owners;
}

}  // namespace opdiff
