#pragma once

// Lets a GPU take the target's step while the CPU takes the reference's.

#include <future>

#include "exec/interpreter.h"

namespace opdiff {

class HeadStart {
 public:
  // Begins the target's next step on another thread, if it runs on a device and the reference is
  // at the same op. Neither interpreter may change until `evaluate` or `cancel`.
  void begin(const Interpreter& reference, const Interpreter& target, const ExecutionMode& mode);
  // As `target.evaluate(mode)`.
  OpResult evaluate(const Interpreter& target, const ExecutionMode& mode);
  // Waits for a step that has begun, and drops it.
  void cancel() { step_ = {}; }

 private:
  std::future<OpResult> step_;
};

}  // namespace opdiff
