#pragma once

// Judges one op of the target on the inputs that it really got, with no tolerance to tune.

#include <string>

#include "verdict/experiment.h"

namespace opdiff {

// How one tensor lies against its bound.
struct Fit {
  double ratio = 0;  // the worst error over its bound; above 1 is outside
  int64_t size = 0;
  int64_t unbounded = 0;  // results whose radius exceeds the largest result
  int64_t outside = 0;
  int64_t nan = 0;    // of those outside
  int64_t first = 0;  // the first of those outside
  int64_t worst = 0;
  double got = 0;  // at the worst
  double expected = 0;
  double radius = 0;
  double relative_error = 0;  // in the 2-norm, over the finite elements
  Shape shape;
};

// `expected` is a tensor of `bounds`.
Fit fit_to_bound(BoundingBackend& bounds, const Tensor& expected, const Tensor& got);

struct BoundCheck {
  double ratio = 0;
  bool too_wide = false;  // the bound would let most of its results be anything
  std::string violation;  // where and how it is outside; empty if it is inside
  std::string suspicion;  // inside, but it looks like TF32
};

// For the machine's next step, which is an op that the target has evaluated.
BoundCheck check_bound(const Experiment& experiment, const Machine& machine, const Step& step);

}  // namespace opdiff
