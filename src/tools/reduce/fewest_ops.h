#pragma once

// Finds few ops that fail as the whole model does. docs/reference/reduce.md tells how.

#include "exec/interpreter.h"
#include "graph/model_writer.h"
#include "observe/culprit_site.h"

namespace opdiff {

struct Reproducer {
  Excerpt excerpt;
  Recording recorded;  // results of its ops, if the target is a recording
};

// Whether it fails for the same cause.
using Reproduces = std::function<bool(const Reproducer&)>;

struct Failure {
  const Program* program;
  ExecutionMode mode;          // whose values reach the culprit
  const Recording* recording;  // or null
  const CulpritSite* site;
  Monitor* monitor;
};

// Empty if not even the whole model fails again.
std::optional<Reproducer> find_fewest_ops(const Failure& failure, const Reproduces& reproduces);

}  // namespace opdiff
