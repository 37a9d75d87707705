#include "tools/quantise/ranking.h"

#include <algorithm>
#include <numeric>

namespace opdiff {
namespace {

constexpr size_t depth_groups = 6;
constexpr size_t role_groups = 8;
// So many at the top are tried alone, a few at a time, unless that takes too many trials.
constexpr size_t measured_at_top = 8;
constexpr size_t ops_per_round = 2;
constexpr size_t most_tried_alone = 12;
// Groups would save nothing.
constexpr size_t few_ops = depth_groups + role_groups + measured_at_top;
// Keeps an infinite drift out of the arithmetic.
constexpr double largest_cost = 1e6;

// Places among the ops, which are in the order of the run.
using Members = std::vector<size_t>;

// Layers repeat, so an op's role shows in its weight's shape, in the shape before that, and in how
// many of its own shape come just before it.
std::vector<Members> groups_by_role(const std::vector<Shape>& shapes) {
  std::map<std::tuple<Shape, Shape, size_t>, size_t> roles;
  std::vector<Members> groups(role_groups);
  Shape earlier;
  size_t run = 0;
  for (size_t at = 0; at < shapes.size(); ++at) {
    const bool repeats = at > 0 && shapes[at] == shapes[at - 1];
    if (at > 0 && !repeats) earlier = shapes[at - 1];
    run = repeats ? (run + 1) % role_groups : 0;
    const size_t role = roles.try_emplace({shapes[at], earlier, run}, roles.size()).first->second;
    groups[role % role_groups].push_back(at);
  }
  std::erase(groups, Members());
  return groups;
}

std::vector<Members> groups_by_depth(size_t count) {
  std::vector<Members> groups(depth_groups);
  for (size_t at = 0; at < count; ++at) groups[at * depth_groups / count].push_back(at);
  return groups;
}

// A cost is the square of a drift.
class CostEstimates {
 public:
  CostEstimates(QuantisedTrials& trials, std::vector<NodeId> ops, std::vector<double> priors)
      : trials_(&trials),
        ops_(std::move(ops)),
        priors_(std::move(priors)),
        costs_(priors_),
        is_measured_(ops_.size()) {}

  double drift(size_t at) const {
    return is_measured_[at] && costs_[at] == largest_cost ? infinite_drift : std::sqrt(costs_[at]);
  }
  bool is_measured(size_t at) const { return is_measured_[at]; }

  // The costliest first.
  Members order() const {
    Members places(ops_.size());
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(places, std::greater(),
                             [&](size_t at) { return std::pair(costs_[at], priors_[at]); });
    return places;
  }

  void measure(const std::vector<Members>& groups) {
    std::vector<Plan> plans;
    for (const Members& members : groups) {
      OpSet ops;
      for (const size_t at : members) ops.insert(ops_[at]);
      plans.push_back(trials_->subject().only(ops));
    }
    const std::vector<TrialDrift> drifts = trials_->measure(plans);
    const double floor = std::min(std::pow(trials_->floor().typical, 2), largest_cost);
    for (size_t index = 0; index < groups.size(); ++index) {
      const double cost = std::clamp(std::pow(drifts[index].typical, 2) - floor, 0.0, largest_cost);
      if (groups[index].size() > 1) {
        groups_.emplace_back(groups[index], cost);
      } else {
        costs_[groups[index][0]] = cost;
        is_measured_[groups[index][0]] = true;
      }
    }
    fit();
  }

  void measure_alone(const Members& members) {
    std::vector<Members> groups;
    for (const size_t at : members) groups.push_back({at});
    measure(groups);
  }

 private:
  // Scales the estimates in each group in turn, until all groups add up to what was measured.
  void fit() {
    constexpr int sweeps = 30;
    for (size_t at = 0; at < costs_.size(); ++at) {
      if (!is_measured_[at]) costs_[at] = priors_[at];
    }
    for (int sweep = 0; sweep < sweeps; ++sweep) {
      for (const auto& [members, total] : groups_) scale_to(members, total);
    }
  }

  void scale_to(const Members& members, double total) {
    // Costs add only roughly, so a large one can seem to leave nothing for the others.
    constexpr double least_share = 0.02;
    double known = 0;
    double estimated = 0;
    for (const size_t at : members) (is_measured_[at] ? known : estimated) += costs_[at];
    for (const size_t at : members) {
      if (!is_measured_[at] && estimated > 0)
        costs_[at] *= std::max(total - known, least_share * total) / estimated;
    }
  }

  QuantisedTrials* trials_;
  std::vector<NodeId> ops_;
  std::vector<double> priors_;
  std::vector<double> costs_;
  std::vector<bool> is_measured_;
  std::vector<std::pair<Members, double>> groups_;
};

void measure_quickly(CostEstimates& costs, const std::vector<Shape>& shapes) {
  std::vector<Members> groups = groups_by_depth(shapes.size());
  std::ranges::move(groups_by_role(shapes), std::back_inserter(groups));
  costs.measure(groups);
  for (size_t tried = 0; tried < most_tried_alone;) {
    Members next = costs.order();
    next.resize(measured_at_top);
    std::erase_if(next, [&](size_t at) { return costs.is_measured(at); });
    if (next.empty()) return;
    next.resize(std::min({next.size(), ops_per_round, most_tried_alone - tried}));
    costs.measure_alone(next);
    tried += next.size();
  }
}

std::optional<double> sqnr_of(const OperandProbe& probe) {
  return probe.scheme ? std::optional(probe.loss.sqnr()) : std::nullopt;
}

}  // namespace

std::vector<RankedOp> rank_ops(QuantisedTrials& trials, RankingChoice choice) {
  const EvidenceByOp evidence = trials.examine();
  std::vector<NodeId> ops = trials.subject().ops();
  std::erase_if(ops, [&](NodeId id) {
    if (!evidence.contains(id)) return true;
    const QuantisationEvidence& seen = evidence.at(id);
    return !seen.operands.activations.scheme && !seen.operands.weights.scheme &&
           !seen.result.scheme;
  });
  std::vector<double> priors;
  std::vector<Shape> shapes;
  double multiplications = 0;
  for (const NodeId id : ops) {
    const QuantisationEvidence& seen = evidence.at(id);
    priors.push_back(std::fmin(seen.local_cost(), largest_cost));
    shapes.push_back(seen.weight_shape);
    multiplications += seen.multiplications;
  }

  CostEstimates costs(trials, ops, std::move(priors));
  choice == RankingChoice::each || ops.size() <= few_ops ? costs.measure_alone(costs.order())
                                                         : measure_quickly(costs, shapes);
  std::vector<RankedOp> ranking;
  for (const size_t at : costs.order()) {
    const QuantisationEvidence& seen = evidence.at(ops[at]);
    const fact::QuantisationCause why = seen.why();
    ranking.push_back({ops[at],
                       {trials.context().op_name(ops[at]), costs.drift(at), costs.is_measured(at),
                        sqnr_of(seen.operands.weights), sqnr_of(seen.operands.activations),
                        seen.multiplications / std::max(multiplications, 1.0),
                        static_cast<LossKind>(why.index() - 1), why}});
  }
  return ranking;
}

}  // namespace opdiff
