#pragma once

// A user's runtime, as plain loops: it runs one small model and dumps every tensor.

#include <functional>

#include "test/support/command.h"

namespace opdiff::test {

using Floats = std::vector<float>;

// dense = x [4,8,16] times w [16,8]; biased = dense + b; act = tanh(biased); y = act * act.
struct Runtime {
  uint64_t seed = 1;  // of x
  // What the product does to each operand, and to each partial sum.
  std::function<float(float)> operand = std::identity();
  std::function<float(float)> partial_sum = std::identity();
  // The later ops go on from what the fault leaves of this op's result.
  std::string faulty_op;
  std::function<void(Floats&)> fault;

  static Model model(const std::string& activation = "Tanh");
  NamedArrays inputs() const;
  NamedArrays dump(const Words& left_out = {}) const;
};

Runtime with_fault(const std::string& op, std::function<void(Floats&)> fault);

// The model, its inputs and a dump, as files.
struct RecordedCase {
  explicit RecordedCase(const Runtime& runtime = {}, const Words& left_out = {});

  // With the model and its inputs.
  Outcome judge(const std::string& recording, const Words& flags = {}) const;
  Outcome judge() const { return judge(dump); }
  std::string npz(const std::string& name, const NamedArrays& tensors) const;

  Scratch scratch;
  std::string model;
  std::string inputs;
  std::string dump;
};

}  // namespace opdiff::test
