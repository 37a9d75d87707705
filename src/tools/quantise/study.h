#pragma once

// The whole answer for a quantised model: its ranking, the trade, and the cures.

#include "tools/quantise/exclusion.h"
#include "tools/quantise/recipe_cures.h"

namespace opdiff {

class QuantisationStudy {
 public:
  // Ranks the ops. The policy has the subject's recipe, or one that resembles it. The subject must
  // outlive it.
  QuantisationStudy(const std::vector<Program>& samples, const Subject& subject,
                    const Backends& backends, const Settings& settings, RankingChoice choice);

  QuantisedTrials& trials() { return trials_; }
  const std::vector<RankedOp>& ranking() const { return ranking_; }
  // Null if it is not ranked.
  const Sensitivity* find(NodeId id) const;

  // With the ranking, and nothing that was tried later.
  QuantisationReport report() const;
  // Adds the trade; and if the model diverges, the cures. Gives the simplest change that works.
  std::optional<Cure> seek_cures(bool is_stand_in, QuantisationReport& report);

 private:
  Settings settings_;
  QuantisedTrials trials_;
  std::vector<RankedOp> ranking_;
};

// As the command line takes them.
std::vector<std::string> recipe_flags(const OptionChange& change);

}  // namespace opdiff
