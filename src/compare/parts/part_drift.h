#pragma once

// An output's drift when its parts are known. docs/concepts/verdict.md has the rules.

#include "compare/parts/part_map.h"

namespace opdiff {

struct PartRules {
  double negligible_probability;  // an error of at most this does not count
  bool judges_whole;              // as for a gradient
  std::function<bool(const Part&, double magnitude)> is_noise;
};

struct PartDrift {
  double drift = 0;
  // The part that has that drift, and its size. None if it is the whole output's.
  std::optional<ValueId> worst;
  int64_t worst_size = 0;
  int64_t forgiven_probabilities = 0;  // that differ, but by too little
  int64_t noise = 0;                   // elements of parts that are zero but for rounding
};

// The arrays have one shape, and the same elements that are not finite.
PartDrift drift_by_parts(const PartMap& map, const Array& labels, const Array& reference,
                         const Array& target, const PartRules& rules);

}  // namespace opdiff
