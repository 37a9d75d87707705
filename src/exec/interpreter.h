#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "exec/evaluate.h"
#include "exec/recording.h"

namespace opdiff {

// What takes an interpreter's next step: the reference, or the target with its plan.
struct ExecutionMode {
  Backend* backend;
  const Plan* plan = nullptr;
  int64_t most_iterations;
  // Its tensors stand for the results of their ops. What it lacks is computed in FP64.
  const Recording* recording = nullptr;

  // Only for the reference, which has no plan.
  bool lifts_guards = false;

  OpNumerics numerics(NodeId id) const {
    return plan != nullptr ? (*plan)[id] : OpNumerics{.lifts_guards = lifts_guards};
  }
};

// A loop has run `ExecutionMode::most_iterations` times, and would go on.
class EndlessLoop : public LimitError {
 public:
  using LimitError::LimitError;
};

// One run of a program, a step at a time. Its frames are explicit and its values immutable, so a
// cheap copy can go on from any step, even inside a loop, and on another side.
class Interpreter {
 public:
  // An If or a Loop steers when it picks a branch or an iteration, and leaves to give its outputs.
  enum class Phase : uint8_t { compute, steer, leave };

  explicit Interpreter(const Program& program);

  const Program& program() const { return *program_; }
  bool done() const { return frames_.size() == 1 && at_end(); }
  NodeId next() const { return instruction().node; }
  Phase phase() const;
  // Interpreters at the same step have equal positions, and of two others the earlier has the
  // lesser.
  Ints position() const;
  // One count for each loop around the next step, outermost first.
  Ints iterations() const;
  // How many of the main region's instructions are done.
  int64_t progress() const { return static_cast<int64_t>(frames_.front().next); }

  // Absent if the value was never computed, or has been released.
  Tensor value(ValueId id, Backend& backend) const;
  Tensors inputs(Backend& backend) const;
  // What the live tensors take, and so what keeping a copy may cost.
  int64_t bytes_held() const;
  // The computed floats that skipped steps would have read.
  const std::map<ValueId, Tensor>& stranded() const { return stranded_; }

  OpResult evaluate(const ExecutionMode& mode) const;
  void commit(const OpResult& op_result);
  // Does nothing if the value has been released.
  void replace(ValueId id, Tensor tensor);

 private:
  struct Frame {
    const Schedule* schedule;
    const Instruction* owner = nullptr;
    const Region* region = nullptr;
    size_t next = 0;
    int64_t turn = 0;  // the branch, or the iteration
    bool finished = false;
    Tensors carried;
    std::vector<Tensors> stacks;
  };

  bool at_end() const {
    return frames_.back().next == frames_.back().schedule->instructions.size();
  }
  const Instruction& instruction() const;
  const Node& node() const { return program_->graph().nodes[next()]; }
  ValueIds input_ids() const;
  bool is_dead(const Tensors& inputs) const;
  bool is_blocked(const Tensors& inputs) const;
  OpResult compute(const ExecutionMode& mode, Tensors inputs) const;
  void take_recorded(const ExecutionMode& mode, OpResult& op_result) const;
  void decide(const ExecutionMode& mode, OpResult& op_result) const;
  Tensors region_results(Backend& backend, const Tensors& inputs) const;
  void steer(const OpResult& op_result);
  void finish_instruction(const OpResult& op_result);

  const Program* program_;
  std::vector<Frame> frames_;
  std::unordered_map<ValueId, Tensor> values_;
  std::map<ValueId, Tensor> stranded_;
};

}  // namespace opdiff
