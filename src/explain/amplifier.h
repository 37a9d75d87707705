#pragma once

#include <optional>

#include "observe/run_context.h"

namespace opdiff {

// An ordinary layer may magnify an error this much.
constexpr double mild_factor = 32;

struct Amplifier {
  NodeId node;
  bool subtracts;
  double factor;        // of the relative error; 0 if only a few elements lost all their digits
  double arriving = 0;  // how far the error had moved that op's inputs
};

// Follows the error of one step of the target through the reference's later steps, and finds the
// op that magnifies it most, if any does so markedly. That may be the step's own op.
std::optional<Amplifier> find_amplifier(const RunContext& context, const Interpreter& before,
                                        const OpResult& op_result);

}  // namespace opdiff
