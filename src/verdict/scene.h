#pragma once

// An op with its inputs and results on both sides, for a debugger to show.

#include "verdict/experiment.h"

namespace opdiff {

// The arrays are aligned, and bool, i64, f32 or f64. A side that lacks the tensor has none.
struct Exhibit {
  TensorReport report;
  std::optional<Array> reference;
  std::optional<Array> target;
  std::vector<Element> worst;
};

struct Scene {
  OpName op;
  Ints iterations;
  std::optional<Cause> cause;
  std::string summary;
  std::vector<Exhibit> inputs;  // as the op computes with them
  std::vector<Exhibit> results;
};

// `ours` or `theirs` is null if that side did not take the step.
Scene scene_of(const Experiment& experiment, NodeId id, const Step* ours, const Step* theirs,
               std::optional<Cause> cause);

// For a culprit that is no op.
Scene scene_of_given(const Experiment& experiment, ValueId id);

}  // namespace opdiff
