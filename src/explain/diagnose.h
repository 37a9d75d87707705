#pragma once

#include <optional>

#include "compare/original.h"
#include "locate/culprit_tensors.h"

namespace opdiff {

struct Diagnosis {
  RunReport result;
  std::map<ValueId, Array> reference_outputs;
  std::optional<CulpritSite> site;
};

struct Settings {
  Policy policy;
  std::optional<double> tolerance;
  int64_t most_iterations = 100'000;
  int64_t repeats = 1;         // of each op on the target
  Monitor* monitor = nullptr;  // required
  bool seeks_cure = true;
  Taps taps;
  const Original* original = nullptr;  // if set, the reference runs this
  // In place of the tolerance that the narrowest float format has, where the model is quantised.
  std::optional<double> quantised_tolerance;
  std::vector<std::string> logits;  // patterns of outputs
  LogitLimits logit_limits;
  bool seeks_headroom = false;
};

struct Backends {
  Backend* reference;
  Backend* target;
  ThreadPool* threads;
  BoundingBackend* bounds = nullptr;  // if set, each op of the target must be inside its bound
  Backend* emulation = nullptr;       // goes with `bounds`
};

// Both must outlive it.
RunContext context_of(const Program& program, const Plan& plan, const Backends& backends,
                      const Settings& settings);

// Abandons each op that cannot run, and starts again. That keeps every later replay in step with
// the first pass.
FirstPass first_pass_around_obstacles(Program& program, const RunContext& context);

// Runs both sides and judges the target. Throws ReferenceFailure if an op fails there, and
// InputError if the policy does not fit the graph.
// A recording, if there is one, is the target, and needs `bounds`.
Diagnosis diagnose(Program program, const Recording* recording, const Backends& backends,
                   const Settings& settings);

}  // namespace opdiff
