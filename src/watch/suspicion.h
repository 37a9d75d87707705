#pragma once

// Whether an op is a suspect itself, or only passes on what it was given.

#include "watch/call.h"

namespace opdiff::watch {

// From what FP64 shows of the result. `shadow` is what carry_shadow made of it.
std::optional<Suspect> suspect_by_fp64(const Call& call, const Result& result, const Damage& damage,
                                       std::span<const double> shadow);

// Of an op that cannot run in FP64, and whose operands are sound.
std::optional<Suspect> suspect_by_values(const Call& call, const Result& result);

// Of a tensor that was found wrong, and not made so by the op at hand.
Suspect suspect_of_tensor(Event event, const Call& call, const Result& tensor);

}  // namespace opdiff::watch
