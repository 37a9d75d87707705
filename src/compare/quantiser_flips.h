#pragma once

// A value near the edge of a quantiser's step may land on either side. Each such flip moves later
// values toward other edges, until two sound runs are as far apart as the quantisation's own noise.

#include "compare/first_pass.h"

namespace opdiff {

bool has_quantisers(const Program& program);

// Runs both sides again, and lets the reference take the target's step wherever a quantiser's
// inputs agree and its results are neighbours. Replaces `outputs`, and adds a note, only if they
// then agree. Where the target's steps cannot be seen, it measures what near ties can do instead,
// and widens the tolerance by that. False if it was cut short, so that the drift may yet be the
// flips'.
bool forgive_quantiser_flips(const RunContext& context, const FirstPass& first_pass,
                             RunReport& result);

}  // namespace opdiff
