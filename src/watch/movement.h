#pragma once

// Whether the updates of a tensor are lost to rounding.

#include <span>

#include "opdiff/watch_report.h"

namespace opdiff::watch {

constexpr int64_t least_steps_of_updates = 20;

// Some elements of a tensor that is updated in place.
struct UpdatedTensor {
  Site site;  // of its latest update
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
  int64_t steps = 0;
  std::span<const double> start;
  std::span<const double> real;
  std::span<const double> reference;  // after the same updates in FP64
};

// Empty if it moves as it should, or has not been asked to move.
std::optional<Movement> stalled_movement(const UpdatedTensor& tensor);

}  // namespace opdiff::watch
