#pragma once

// A recipe as the quantisers of a file.

#include "tools/quantise/constants.h"
#include "tools/quantise/subject.h"

namespace opdiff {

// Why a file cannot hold this op's recipe; empty if it can.
std::string why_unwritable(const ConstantFolder& constants, NodeId id, const QuantisedOp& op);

// Of the ops that the plan quantises, which must all be writable.
Quantising quantisers_of(const ConstantFolder& constants, const Plan& plan);

}  // namespace opdiff
