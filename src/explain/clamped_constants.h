#pragma once

#include "compare/first_pass.h"

namespace opdiff {

// Where FP16 turns a constant into an infinity, as it does a mask's, the usual converters cut it to
// a finite size. Runs the target as each of them would; empty unless that cures it.
std::optional<fact::ClampingCures> try_clamped_constants(const RunContext& context,
                                                         const FirstPass& first_pass,
                                                         double unclamped_drift);

}  // namespace opdiff
