#include "tools/quantise/files/adoption.h"

namespace opdiff {
namespace {

// Near enough to learn whether a few channels have set the weight's scale.
Scheme scheme_like(const StoredConstant& constant) {
  const Format whole = constant.codes.dtype == DType::u8 ? Format::uint8 : Format::int8;
  return {constant.encoding.value_or(whole), constant.scale.size() == 1 ? Scheme::all : 1,
          constant.block};
}

class FileSubject final : public Subject {
 public:
  FileSubject(const Adoption& adoption, const Program& original)
      : adoption_(&adoption), graph_(&original.graph()), plan_(make_plan(original, {})) {
    OpSet first_owners;
    for (const auto& [edge, owners] : adoption.owners) {
      first_owners.insert(owners[0]);
      edges_at_[node_of(edge)].push_back(edge);
    }
    std::ranges::copy_if(original.nodes(), std::back_inserter(ops_),
                         [&](NodeId id) { return first_owners.contains(id); });
  }

  std::vector<NodeId> ops() const override { return ops_; }

  Plan only(const OpSet& ops) const override {
    return plan_with([&](const std::vector<NodeId>& owners) { return ops.contains(owners[0]); });
  }

  Plan without(const OpSet& excluded) const override {
    return plan_with([&](const std::vector<NodeId>& owners) {
      return !std::ranges::all_of(owners, [&](NodeId id) { return excluded.contains(id); });
    });
  }

  OpSet neighbours(NodeId id) const override {
    OpSet others;
    for (const auto& [edge, owners] : adoption_->owners) {
      if (owners[0] == id) others.insert(owners.begin() + 1, owners.end());
    }
    return others;
  }

  void examine(const RunContext& context, const Interpreter& before,
               EvidenceByOp& evidence) const override {
    const NodeId id = before.next();
    if (!edges_at_.contains(id)) return;
    const OpExperiment experiment(context, before);
    QuantisedOp own;
    for (const Edge& edge : edges_at_.at(id)) {
      const NodeId owner = adoption_->owners.at(edge)[0];
      const bool is_own = owner == id && edge.first == id;
      if (is_own) add_change(edge, own);
      if (!adoption_->quantising.tensors.contains(edge)) continue;
      const Tensor x = edge.first == id ? experiment.inputs()[edge.second] : experiment.result();
      // An op after the owner reads its result, and an op before it only moves its input.
      if (is_own || owner <= id) {
        probe_tensor(edge, x, owner,
                     is_own ? evidence[id].operands.activations : evidence[owner].result);
      }
    }
    if (own.inputs.empty()) return;
    experiment.add_baseline(evidence[id]);
    evidence[id].noise += experiment.noise_with(own);
    examine_constants(id, experiment, evidence[id]);
  }

 private:
  NodeId node_of(const Edge& edge) const {
    return edge.first == no_node ? graph_->values[edge.second].producer : edge.first;
  }

  void add_change(const Edge& edge, QuantisedOp& op) const {
    const Quantising& all = adoption_->quantising;
    if (all.constants.contains(edge)) {
      op.inputs[edge.second] = [constant = &all.constants.at(edge)](const Tensor& x) {
        return cast(real_values(*constant, x.backend()), x.dtype());
      };
      return;
    }
    const auto change = [quantiser = all.tensors.at(edge)](const Tensor& x) {
      return quantised_rows(x, quantiser.scheme, quantiser.range);
    };
    if (edge.first != no_node) {
      op.inputs[edge.second] = change;
    } else if (graph_->nodes[node_of(edge)].outputs[0] == edge.second) {
      op.result = change;
    }
  }

  template <class IsActive>
  Plan plan_with(IsActive is_active) const {
    Plan plan = plan_;
    for (const auto& [id, edges] : edges_at_) {
      QuantisedOp op;
      for (const Edge& edge : edges) {
        if (is_active(adoption_->owners.at(edge))) add_change(edge, op);
      }
      if (op.result || !op.inputs.empty())
        plan[id].quantised = std::make_shared<const QuantisedOp>(std::move(op));
    }
    return plan;
  }

  void probe_tensor(const Edge& edge, const Tensor& x, NodeId owner, OperandProbe& probe) const {
    const TensorQuantiser& quantiser = adoption_->quantising.tensors.at(edge);
    const bool is_image = graph_->nodes[owner].kind == OpKind::convolution && x.rank() > 2 &&
                          quantiser.scheme.is_per_tensor();
    probe_rows(is_image ? move_axis(x, 1, -1) : x, quantiser.scheme, quantiser.range, probe);
  }

  void examine_constants(NodeId id, const OpExperiment& experiment,
                         QuantisationEvidence& evidence) const {
    const auto& constants = adoption_->quantising.constants;
    QuantisedOp with_weights;
    ScalingLoss loss;
    for (const Edge& edge : edges_at_.at(id)) {
      if (!constants.contains(edge)) continue;
      const StoredConstant& constant = constants.at(edge);
      if (constant.codes.dtype == DType::i32) {
        examine_bias(edge, experiment, evidence);
        continue;
      }
      add_change(edge, with_weights);
      loss.add(adoption_->losses.at(edge));
      OperandProbe& probe = evidence.operands.weights;
      if (probe.scheme) continue;
      evidence.weight_shape = constant.shape;
      experiment.noise_with({.recipe = {.weights = scheme_like(constant)},
                             .weights = {static_cast<size_t>(edge.second)},
                             .probe = &evidence.operands});
      probe.scheme = scheme_like(constant);
      probe.range.include(interval_of(experiment.inputs()[edge.second]));
      if (loss.clipped > 0)
        probe.fixed = interval_of(real_values(constant, experiment.result().backend()));
    }
    if (with_weights.inputs.empty()) return;
    evidence.operands.weights.loss = loss;
    evidence.noise_of_weights += experiment.noise_with(with_weights);
  }

  void examine_bias(const Edge& edge, const OpExperiment& experiment,
                    QuantisationEvidence& evidence) const {
    const auto altered = adoption_->alterations.find(edge);
    if (altered == adoption_->alterations.end() || altered->second.cause != Cause::clipping) return;
    const fact::ChangedConstant& change = altered->second.change;
    evidence.bias = {change.name, change.count, change.worst};
    QuantisedOp with_bias;
    add_change(edge, with_bias);
    evidence.noise_of_bias += experiment.noise_with(with_bias);
  }

  const Adoption* adoption_;
  const Graph* graph_;
  Plan plan_;
  std::vector<NodeId> ops_;
  std::map<NodeId, std::vector<Edge>> edges_at_;
};

}  // namespace

std::unique_ptr<Subject> subject_of_file(const Adoption& adoption, const Program& original) {
  return std::make_unique<FileSubject>(adoption, original);
}

}  // namespace opdiff
