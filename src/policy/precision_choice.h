#pragma once

#include <string>
#include <vector>

#include "graph/program.h"
#include "policy/op_lists.h"

namespace opdiff {

// A policy's choice for one op. One that is not low keeps the types that the file declares.
struct PrecisionChoice {
  bool low = false;
  fact::PrecisionReason reason;
  uint32_t wide_inputs = 0;  // a bit for each input that a low op still reads in FP32
};

// Each has an entry for every node of the graph.
// TensorFlow 2.22 also converts the infer ops that only follow a converted op.
std::vector<PrecisionChoice> choose_as_tensorflow(const Program& program, const AmpLists& lists,
                                                  bool followers);
// The ops that are `kept` in FP32 widen those that read them.
std::vector<PrecisionChoice> choose_as_autocast(const Program& program,
                                                const std::vector<bool>& kept);

// A Cast that TensorFlow's pass has inserted.
bool is_amp_cast(const Node& node);

}  // namespace opdiff
