#pragma once

// An op that writes in place destroys its operand, which is needed if it turns out to be a
// suspect. Where the operands' ranges prove that it cannot be one, no copy has to be kept.

#include <optional>

#include "watch/scan.h"

namespace opdiff::watch {

// In terms of the operands a, b and c, and the factor k.
enum class Formula : uint8_t {
  same,            // a
  bounded,         // no further from 0 than a or 1, as most activations are
  sum,             // a + k b
  difference,      // a - k b
  product,         // a b
  quotient,        // a / b
  blend,           // a + c (b - a)
  plus_product,    // a + k b c
  plus_quotient,   // a + k b / c
  adaptive_update  // a fused optimiser: squares of its operands, and quotients kept off zero
};

// A range that holds the result, if that is sure to be finite.
std::optional<Range> forecast(Formula formula, std::span<const Range> operands, double factor,
                              DType type);

// Whether every infinity in the result was one in an operand already, as a mask's is.
bool only_passes_infinities(Formula formula, std::span<const Range> operands, double factor,
                            DType type);

}  // namespace opdiff::watch
