// TensorFlow's auto_mixed_precision pass.

#include <algorithm>
#include <array>

#include "policy/precision_choice.h"

namespace opdiff {
namespace {

enum Direction : uint8_t { upstream, downstream };

using Set = std::vector<bool>;
using Standing = fact::AmpListing::Standing;

struct Vertex {
  AmpList list = AmpList::none;
  std::optional<Standing> fixed;  // why the pass leaves it alone
  bool reads_variable = false;
  std::array<std::vector<size_t>, 2> neighbours;
};

// A vertex for each node, and after them one for each value that enters or leaves a region. Those
// are clear, like the Enter, Switch and Merge ops that TensorFlow lowers a region to.
class AmpChooser {
 public:
  AmpChooser(const Program& program, const AmpLists& lists)
      : program_(&program), graph_(&program.graph()), vertices_(graph_->nodes.size()) {
    for (const NodeId id : program.nodes()) {
      const Node& node = graph_->nodes[id];
      if (node.control != Control::none) continue;
      vertices_[id] = {lists.of(*graph_, node), why_fixed(node), reads_variable(node)};
    }
    for (const NodeId id : program.nodes()) connect(id);
  }

  std::vector<PrecisionChoice> choose(bool followers) {
    deny();
    low_.assign(vertices_.size(), false);
    for (size_t v = 0; v < vertices_.size(); ++v) low_[v] = is_free(v, AmpList::allow);
    const Set allowed = low_;
    const auto open = [&](size_t v) {
      return !denied_[v] && (is_free(v, AmpList::infer) || is_free(v, AmpList::clear));
    };
    const Set after = spread(allowed, {downstream}, open);
    const Set between = spread(allowed, {upstream}, [&](size_t v) { return after[v]; });
    low_ = spread(
        followers ? with_followers(between) : between, {upstream, downstream}, [&](size_t v) {
          return !denied_[v] && is_free(v, AmpList::clear) && !vertices_[v].reads_variable;
        });
    std::vector<PrecisionChoice> choices(graph_->nodes.size());
    for (const NodeId id : program_->nodes()) choices[id] = {low_[id], reason(id, between[id])};
    match_back_edges(choices);
    return choices;
  }

 private:
  std::optional<Standing> why_fixed(const Node& node) const {
    const auto fetched = [&](ValueId id) {
      return std::ranges::count(program_->outputs(), id) > 0;
    };
    const auto fed = [&](ValueId id) { return program_->feeds().contains(id); };
    if (std::ranges::any_of(node.outputs, fetched)) return Standing::output;
    if (std::ranges::any_of(node.outputs, fed)) return Standing::fed;
    const std::optional<Format> declared = declared_format(*graph_, node);
    if (declared == Format::fp32) return {};
    return declared ? Standing::not_fp32 : Standing::no_floats;
  }

  bool reads_variable(const Node& node) const {
    if (node.inputs.empty() || node.inputs[0] == no_value) return false;
    const Value& input = graph_->values[node.inputs[0]];
    if (node.kind == OpKind::identity) return input.is_variable;
    return node.kind == OpKind::enter_loop && input.producer != no_node &&
           reads_variable(graph_->nodes[input.producer]);
  }

  std::optional<size_t> vertex_of(ValueId id) const {
    if (!graph_->holds_floats(id) || program_->given(id) != nullptr) return std::nullopt;
    if (junctions_.contains(id)) return junctions_.at(id);
    const NodeId producer = graph_->values[id].producer;
    if (producer == no_node) return std::nullopt;
    const Node& node = graph_->nodes[producer];
    const auto place = std::ranges::find(node.outputs, id) - node.outputs.begin();
    if (static_cast<size_t>(place) >= node.first_exact_output) return std::nullopt;
    return producer;
  }

  void add_edge(ValueId from, size_t to) {
    const std::optional<size_t> source = vertex_of(from);
    if (!source) return;
    vertices_[*source].neighbours[downstream].push_back(to);
    vertices_[to].neighbours[upstream].push_back(*source);
  }

  void connect(NodeId id) {
    if (junctions_.empty()) add_junctions();
    const Node& node = graph_->nodes[id];
    for (const Link link : links_of(node)) add_edge(link.from, junctions_.at(link.to));
    for (size_t index = 0; node.control == Control::none && index < node.inputs.size(); ++index) {
      if (!node.is_exact(index)) add_edge(node.inputs[index], id);
    }
  }

  void add_junctions() {
    junctions_[no_value] = 0;
    for (const NodeId id : program_->nodes()) {
      for (const Link link : links_of(graph_->nodes[id])) {
        if (junctions_.emplace(link.to, vertices_.size()).second)
          vertices_.push_back({AmpList::clear});
      }
    }
  }

  bool is_free(size_t v, AmpList list) const {
    return vertices_[v].list == list && !vertices_[v].fixed;
  }

  // Adds what can be reached through vertices that `admits`. `origins_` notes from where.
  template <class Admits>
  Set spread(Set set, std::initializer_list<Direction> directions, Admits admits) {
    std::vector<size_t> open;
    origins_.resize(set.size());
    for (size_t v = set.size(); v-- > 0;) {
      if (set[v]) open.push_back(origins_[v] = v);
    }
    while (!open.empty()) {
      const size_t v = open.back();
      open.pop_back();
      for (const Direction direction : directions) {
        for (const size_t next : vertices_[v].neighbours.at(direction)) {
          if (set[next] || !admits(next)) continue;
          set[next] = true;
          origins_[next] = origins_[v];
          open.push_back(next);
        }
      }
    }
    return set;
  }

  Set with_followers(Set low) const {
    for (const NodeId id : program_->nodes()) {
      const std::vector<size_t>& before = vertices_[id].neighbours[upstream];
      if (!is_free(id, AmpList::infer) || denied_[id] ||
          std::ranges::any_of(before, [&](size_t v) { return denied_[v]; }))
        continue;
      low[id] = low[id] || std::ranges::any_of(before, [&](size_t v) { return low[v]; });
    }
    return low;
  }

  // Denial flows down through infer and clear ops, as far as the last infer or deny op.
  void deny() {
    Set roots(vertices_.size());
    Set ends(vertices_.size());
    for (size_t v = 0; v < vertices_.size(); ++v) {
      roots[v] = vertices_[v].list == AmpList::deny;
      ends[v] = roots[v] || vertices_[v].list == AmpList::infer;
    }
    const Set leading =
        spread(ends, {upstream}, [&](size_t v) { return vertices_[v].list == AmpList::clear; });
    denied_ = spread(roots, {downstream}, [&](size_t v) { return leading[v]; });
    deniers_ = origins_;
  }

  Standing standing(NodeId id, bool between) const {
    const Vertex& vertex = vertices_[id];
    if (vertex.list == AmpList::none || vertex.list == AmpList::deny) return Standing::as_listed;
    if (vertex.fixed) return *vertex.fixed;
    if (vertex.list == AmpList::allow) return Standing::as_listed;
    if (denied_[id]) return Standing::denied;
    if (between) return Standing::between_allowed;
    if (low_[id]) return Standing::touches_converted;
    return vertex.reads_variable ? Standing::reads_variable : Standing::apart;
  }

  fact::AmpListing reason(NodeId id, bool between) const {
    fact::AmpListing listing{std::string(tensorflow_type(*graph_, graph_->nodes[id])),
                             vertices_[id].list, standing(id, between)};
    if (listing.standing == Standing::denied)
      listing.denied_by = graph_->nodes[deniers_[id]].op_name();
    return listing;
  }

  // No Cast can go on the edge from a NextIteration to its Merge.
  void match_back_edges(std::vector<PrecisionChoice>& choices) const {
    for (const NodeId id : program_->nodes()) {
      if (graph_->nodes[id].kind != OpKind::next_iteration) continue;
      for (const size_t junction : vertices_[id].neighbours[downstream]) {
        for (const size_t merge : vertices_[junction].neighbours[downstream]) {
          if (merge >= choices.size() || !graph_->nodes[merge].merges) continue;
          if (low_[merge] != low_[id]) choices[id] = {low_[merge], fact::PolicyRule::follows_merge};
        }
      }
    }
  }

  const Program* program_;
  const Graph* graph_;
  std::vector<Vertex> vertices_;
  std::map<ValueId, size_t> junctions_;
  Set denied_;
  Set low_;
  std::vector<size_t> origins_;
  std::vector<size_t> deniers_;
};

}  // namespace

bool is_amp_cast(const Node& node) {
  return node.kind == OpKind::cast && node.name.find("-AutoMixedPrecision") != std::string::npos;
}

std::vector<PrecisionChoice> choose_as_tensorflow(const Program& program, const AmpLists& lists,
                                                  bool followers) {
  const Graph& graph = program.graph();
  if (std::ranges::none_of(graph.nodes, is_amp_cast))
    return AmpChooser(program, lists).choose(followers);
  return {graph.nodes.size(), {false, fact::PolicyRule::already_rewritten}};
}

}  // namespace opdiff
