#include "tools/quantise/exclusion.h"

namespace opdiff {
namespace {

constexpr size_t most_pruning_trials = 16;

bool is_of_weights(const fact::QuantisationCause& why) {
  const auto of_weights = [](const auto& x) {
    if constexpr (requires { x.tensor; }) return x.tensor == fact::QuantisedTensor::weights;
    return true;
  };
  return std::visit(of_weights, why);
}

}  // namespace

ExclusionSearch::ExclusionSearch(QuantisedTrials& trials, const std::vector<RankedOp>& ranking,
                                 OpSet forced)
    : trials_(&trials), forced_(std::move(forced)) {
  OpSet taken = forced_;
  const auto add = [&](const OpSet& ops) {
    std::ranges::copy_if(ops, std::back_inserter(order_),
                         [&](NodeId id) { return taken.insert(id).second; });
  };
  for (const auto& [id, sensitivity] : ranking) {
    shares_[id] = sensitivity.share;
    add({id});
    if (!is_of_weights(sensitivity.why)) add(trials.subject().neighbours(id));
  }
  for (const RankedOp& op : ranking) add(trials.subject().neighbours(op.node));
}

std::vector<NodeId> ExclusionSearch::first(size_t count) const {
  return {order_.begin(), order_.begin() + static_cast<ptrdiff_t>(count)};
}

TrialDrift ExclusionSearch::try_without(const std::vector<NodeId>& excluded) {
  OpSet all = forced_;
  all.insert(excluded.begin(), excluded.end());
  return trials_->measure_without(all);
}

const TrialDrift& ExclusionSearch::try_without_first(size_t count) {
  if (!drifts_.contains(count)) drifts_[count] = try_without(first(count));
  return drifts_.at(count);
}

void ExclusionSearch::sketch() {
  for (const size_t part : {8, 3}) try_without_first(order_.size() / part);
}

std::optional<std::vector<NodeId>> ExclusionSearch::shortest(double limit) {
  size_t too_few = 0;
  size_t enough = 0;
  while (!try_without_first(enough).is_within(limit)) {
    if (enough == order_.size()) return std::nullopt;
    too_few = enough;
    enough = std::clamp<size_t>(2 * enough, 1, order_.size());
  }
  while (enough - too_few > 1) {
    const size_t middle = (too_few + enough) / 2;
    (try_without_first(middle).is_within(limit) ? enough : too_few) = middle;
  }
  return first(enough);
}

std::vector<NodeId> ExclusionSearch::pruned(std::vector<NodeId> excluded, double limit) {
  // The last is known to be needed.
  const size_t count = excluded.size();
  for (size_t back = 2; back <= std::min(count, most_pruning_trials + 1); ++back) {
    std::vector<NodeId> fewer = excluded;
    fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(count - back));
    if (try_without(fewer).is_within(limit)) excluded = std::move(fewer);
  }
  return excluded;
}

double ExclusionSearch::share_of(const std::vector<NodeId>& excluded) const {
  double share = 0;
  for (const auto& [id, own] : shares_)
    share += forced_.contains(id) || std::ranges::count(excluded, id) > 0 ? own : 0;
  return std::min(share, 1.0);
}

std::vector<TradePoint> ExclusionSearch::trade() const {
  std::vector<TradePoint> points;
  for (const auto& [count, drift] : drifts_)
    points.push_back(
        {static_cast<int64_t>(count + forced_.size()), share_of(first(count)), drift.worst});
  return points;
}

}  // namespace opdiff
