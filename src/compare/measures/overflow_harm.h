#pragma once

// What an infinity in each value would do, as far as the graph alone can tell.

#include <array>
#include <vector>

#include "compare/first_pass.h"

namespace opdiff {

// From the least to the most.
enum class Harm : uint8_t {
  none,      // all that read it absorb it, as a softmax does -inf
  doubtful,  // that depends on the data
  likely,
};

// Of +inf, and of -inf.
using Harms = std::array<Harm, 2>;

// For each value. Masks and constants cannot grow, and so do none.
std::vector<Harms> harms_of_overflow(const RunContext& context, const FirstPass& first_pass);

// What this op makes of an infinity in one of its inputs, given the harms of its results.
Harms harms_through(const Graph& graph, const Node& node, size_t input,
                    const std::vector<Harms>& harms);

// Whether it holds only zeros and one large negative number.
bool looks_like_mask(const Statistics& values);

}  // namespace opdiff
