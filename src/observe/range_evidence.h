#pragma once

// Whether one step of the target ran out of exponent range.

#include <string>

#include "observe/run_context.h"

namespace opdiff {

struct RangeEvidence {
  std::optional<fact::Evidence> overflow;
  std::optional<fact::Evidence> underflow;
};

// A finding needs a whole tensor wiped out; a cause may be any loss at all.
enum class Underflows : uint8_t { total, any };

// The input or result that best shows an overflow or an underflow; null if none does.
const Clipping* telling_clipping(const OpResult& op_result, Cause cause, Underflows underflows);

// The finite values that a clamp to FP16's range has cut, and the reference would not.
std::optional<fact::LostValues> cut_by_guard(const RunContext& context, NodeId id,
                                             const OpResult& op_result);

// What rounding the op's inputs and results lost, or such a clamp.
RangeEvidence evidence_of_rounding(const RunContext& context, NodeId id, const OpResult& op_result,
                                   Underflows underflows);

// Adds what was lost inside the op, where no rounding saw it: FP32's range has ends too.
void add_inner_evidence(const RunContext& context, NodeId id, const OpResult& op_result,
                        Underflows underflows, RangeEvidence& evidence);

}  // namespace opdiff
