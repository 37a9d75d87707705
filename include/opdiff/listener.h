#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opdiff/run_report.h"
#include "opdiff/stage.h"
#include "opdiff/tensor_ref.h"

namespace opdiff {

struct StageTime {
  Stage stage;
  int depth = 0;       // how many stages lie around it
  int64_t number = 1;  // among those of its kind
  double seconds = 0;
  std::optional<int64_t> step;  // of a replay: how many steps were the target's
  std::optional<double> drift;  // of the outputs, after a replay or a trial
};

// The tensors are dense and aligned, and bool, i64, f32 or f64. A side that lacks one has none.
struct TensorSnapshot {
  TensorReport report;
  std::optional<TensorRef> reference;
  std::optional<TensorRef> target;
  std::vector<Element> worst;
};

// An op with its inputs and results on both sides. It owns them.
struct OpSnapshot {
  OpName op;
  Ints iterations;
  std::optional<Cause> cause;
  std::optional<fact::Evidence> evidence;
  std::vector<TensorSnapshot> inputs;  // as the op computes with them
  std::vector<TensorSnapshot> results;
};

// Hears of the work as it goes on, always on the thread that asked for it.
class Listener {
 public:
  virtual ~Listener() = default;

  // Before every op. To cancel the work, throw an exception that is no opdiff::Error.
  virtual void on_progress(Stage /*stage*/, int64_t /*done*/, int64_t /*total*/) {}
  virtual void on_stage_end(const StageTime& /*time*/) noexcept {}
  // A limit or a failed device has just ended a stage.
  virtual void on_interruption(const fact::Interruption& /*interruption*/) {}
  // An op that fails has no end.
  virtual void on_op_begin(const std::string& /*name*/, const std::string& /*type*/) {}
  virtual void on_op_end() {}

  // Snapshots cost time, so none is taken unless this is true and the options ask for it.
  virtual bool wants_snapshots() const { return false; }
  virtual void on_breakpoint(const OpSnapshot& /*snapshot*/) {}
  virtual void on_culprit(const OpSnapshot& /*snapshot*/) {}
};

}  // namespace opdiff
