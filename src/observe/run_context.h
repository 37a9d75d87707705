#pragma once

#include <functional>
#include <string_view>

#include "core/thread_pool.h"
#include "exec/interpreter.h"
#include "opdiff/run_report.h"
#include "tensor/bounding.h"

namespace opdiff {

using Progress = std::function<void(std::string_view stage, int64_t done, int64_t total)>;

// One result of a step. A side that did not compute it has none.
struct Observation {
  ValueId id;
  Ints iterations;
  std::optional<Array> reference;
  std::optional<Array> target;
};
using Observer = std::function<void(const Observation&)>;

struct OpSnapshot;
using SnapshotObserver = std::function<void(const OpSnapshot&)>;

// The first pass shows each step of these nodes, once both sides have taken it.
struct Watchlist {
  std::vector<bool> nodes;
  SnapshotObserver observer;
};

struct RecordingCheck;

// What every stage of a diagnosis works with.
struct RunContext {
  const Program* program;
  ExecutionMode reference;
  ExecutionMode target;
  ThreadPool* threads;
  double tolerance;
  Progress progress;
  BoundingBackend* bounds = nullptr;  // for a target whose kernels are in doubt
  int64_t repeats = 1;
  double gradient_allowance = 1;  // how many times the tolerance a gradient gets
  Backend* emulation = nullptr;
  const RecordingCheck* recording_check = nullptr;  // if the target is a recording
  Observer observer;                                // of the first pass
  Watchlist breakpoints;

  const Graph& graph() const { return program->graph(); }
  const Node& node(NodeId id) const { return graph().nodes[id]; }
  OpName op_name(NodeId id) const { return node(id).op_name(); }

  void show(std::string_view stage, const Interpreter& interpreter) const {
    if (progress) progress(stage, interpreter.progress(), std::ssize(program->main().instructions));
  }

  // Runs to the end. False if an op failed or a loop ran away, as a drifting value can make them.
  bool finish(Interpreter& interpreter, const ExecutionMode& mode, std::string_view stage) const {
    try {
      for (; !interpreter.done(); interpreter.advance(mode)) show(stage, interpreter);
      return true;
    } catch (const OpError&) {
      return false;
    } catch (const EndlessLoop&) {
      return false;
    } catch (const UnsupportedError&) {
      return false;
    }
  }
};

// Whether the target is a recording that lacks this value.
inline bool is_hole(const RunContext& context, ValueId id) {
  return context.target.recording != nullptr && !context.target.recording->contains(id);
}

}  // namespace opdiff
