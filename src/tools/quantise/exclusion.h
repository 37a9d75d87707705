#pragma once

// Which ops to leave unquantised.

#include "tools/quantise/ranking.h"

namespace opdiff {

// Tries leaving out more and more of the ranking's first ops. Each trial is a point of the trade.
class ExclusionSearch {
 public:
  // Both must outlive it. The ops that are `forced` are always left out.
  ExclusionSearch(QuantisedTrials& trials, const std::vector<RankedOp>& ranking, OpSet forced = {});

  double drift_without(const std::vector<NodeId>& excluded) { return try_without(excluded).worst; }
  double drift_without_first(size_t count) { return try_without_first(count).worst; }
  // Measures a few points, for a run that needs no exclusion.
  void sketch();
  // The shortest beginning of the ranking without which the drift is within the limit, if any.
  std::optional<std::vector<NodeId>> shortest(double limit);
  // Quantises each of those again, the cheapest first, where the drift stays within the limit.
  std::vector<NodeId> pruned(std::vector<NodeId> excluded, double limit);

  double share_of(const std::vector<NodeId>& excluded) const;
  std::vector<TradePoint> trade() const;

 private:
  TrialDrift try_without(const std::vector<NodeId>& excluded);
  const TrialDrift& try_without_first(size_t count);

  std::vector<NodeId> first(size_t count) const;

  QuantisedTrials* trials_;
  OpSet forced_;
  std::vector<NodeId> order_;
  std::map<NodeId, double> shares_;
  std::map<size_t, TrialDrift> drifts_;
};

}  // namespace opdiff
