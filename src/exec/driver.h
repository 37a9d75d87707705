#pragma once

// The one loop that steps interpreters. Every pass, replay and trial is this loop with its own
// hooks. A limit or a failed device passes through it, to the stage that Monitor::attempt began.

#include <exception>
#include <functional>
#include <optional>
#include <string>

#include "exec/interpreter.h"
#include "exec/monitor.h"

namespace opdiff {

// An op has refused its tensors or a loop has run away, as drifting values can make them. The
// interpreter stays before that op.
struct OpFault {
  std::string message;
  std::exception_ptr error;
};

// None if the run came to its end, or as far as it was asked to.
using Ending = std::optional<OpFault>;

// For a run in which no op should fail.
inline void require_sound(const Ending& ending) {
  if (ending) std::rethrow_exception(ending->error);
}

// Any hook may be null. The interpreters are before the step when one is called.
template <class Visit>
struct Hooks {
  std::function<bool()> until;
  // Instead of Interpreter::evaluate.
  std::function<OpResult(const Interpreter&, const ExecutionMode&)> evaluate;
  // Sees the step's results, and may change them before they count.
  std::function<Visit> visit;
};

struct Side {
  Interpreter* interpreter;
  ExecutionMode mode;
  Ending ending;
};

// A side that does not take this step has no result.
struct PairedStep {
  NodeId node;
  std::optional<OpResult> reference;
  std::optional<OpResult> target;
};

// What happens when the sides take different paths, or the target has a fault.
enum class Parting : uint8_t {
  ends_run,
  catches_up,  // the side that is behind goes on alone, until they meet again
};

Ending drive(Monitor& monitor, Interpreter& interpreter, const ExecutionMode& mode,
             const Hooks<void(OpResult&)>& hooks = {});

// A fault of the reference always ends the run.
void drive(Monitor& monitor, Side& reference, Side& target, Parting parting,
           const Hooks<void(PairedStep&)>& hooks);

}  // namespace opdiff
