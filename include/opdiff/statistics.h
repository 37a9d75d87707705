#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "opdiff/number.h"

namespace opdiff {

constexpr double infinite_drift = std::numeric_limits<double>::infinity();

// The minimum, maximum and mean are over the finite elements, and NaN if there are none.
struct Statistics {
  int64_t finite = 0;
  int64_t nan = 0;
  int64_t inf = 0;
  int64_t zero = 0;
  double min = std::numeric_limits<double>::quiet_NaN();
  double max = std::numeric_limits<double>::quiet_NaN();
  double mean = std::numeric_limits<double>::quiet_NaN();

  int64_t size() const { return finite + nan + inf; }
  double magnitude() const { return finite > 0 ? std::max(-min, max) : 0; }
};

// One element of a tensor, on both sides.
struct Element {
  Ints index;
  double reference;
  double target;
};

}  // namespace opdiff
