#pragma once

#include <functional>
#include <string_view>

#include "core/thread_pool.h"
#include "exec/driver.h"
#include "exec/interpreter.h"
#include "opdiff/run_report.h"
#include "tensor/bounding.h"

namespace opdiff {

// One result of a step. A side that did not compute it has none.
struct Observation {
  ValueId id;
  Ints iterations;
  std::optional<Array> reference;
  std::optional<Array> target;
};
using Observer = std::function<void(const Observation&)>;

// Who wants to see tensors as they go by, besides the report.
struct Taps {
  Observer every_result;     // of the first pass; some come again if that has to start anew
  Observer culprit_tensors;  // its computed inputs and its results; with holes, its span's inputs
  // The listener gets snapshots of these nodes, and of the culprit.
  std::vector<bool> breakpoints;
  bool shows_culprit = false;
};

struct RecordingCheck;

// What every stage of a diagnosis works with.
struct RunContext {
  const Program* program;
  ExecutionMode reference;
  ExecutionMode target;
  ThreadPool* threads;
  double tolerance;
  Monitor* monitor;
  BoundingBackend* bounds = nullptr;  // for a target whose kernels are in doubt
  int64_t repeats = 1;
  double gradient_allowance = 1;  // how many times the tolerance a gradient gets
  Backend* emulation = nullptr;
  const RecordingCheck* recording_check = nullptr;  // if the target is a recording
  Taps taps;
  bool tries_real_kernels = false;  // the first pass notes the ops that one would change
  // The outputs that are scores along their last axis, and what the verdict asks of them.
  ValueIds logits;
  LogitLimits logit_limits;
  std::optional<double> logit_tolerance;  // in place of `tolerance`, for those

  const Graph& graph() const { return program->graph(); }
  const Node& node(NodeId id) const { return graph().nodes[id]; }
  OpName op_name(NodeId id) const { return node(id).op_name(); }

  // Runs to the end. False if an op failed or a loop ran away.
  bool finish(Interpreter& interpreter, const ExecutionMode& mode) const {
    return !drive(*monitor, interpreter, mode);
  }
  // Runs until the interpreter is at this position, or past it.
  Ending run_to(const Ints& position, Interpreter& interpreter, const ExecutionMode& mode) const {
    return drive(*monitor, interpreter, mode,
                 {.until = [&] { return interpreter.position() >= position; }});
  }
};

// Whether the target is a recording that lacks this value.
inline bool is_hole(const RunContext& context, ValueId id) {
  if (context.target.recording == nullptr) return false;
  // A tape holds a view by holding what it is a view of.
  return !context.target.recording->contains(id) && !context.graph().is_view(id);
}

}  // namespace opdiff
