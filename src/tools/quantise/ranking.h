#pragma once

// Ranks ops by what quantising each alone costs the outputs.
//
// Trying each of a hundred ops would take a hundred runs. But their errors are nearly independent,
// so the squares of their costs add. Each op's own error gives a first estimate. Trials of groups
// then correct it for how far the model carries an error: one set of groups goes by depth, and one
// by the op's role in its layer. The ops that seem to cost the most are tried alone.

#include "opdiff/options.h"
#include "tools/quantise/quantised_trials.h"

namespace opdiff {

struct RankedOp {
  NodeId node;
  Sensitivity sensitivity;
};

// The costliest first. Ops that no sample reaches are left out.
std::vector<RankedOp> rank_ops(QuantisedTrials& trials, RankingChoice choice);

}  // namespace opdiff
