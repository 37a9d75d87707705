#pragma once

// Some models guard against overflow by clamping to FP16's range, as T5 does when it is exported in
// half precision. Such a clamp is part of the narrow arithmetic, as a Cast is, and not of what the
// model means. So the reference lifts it, and what it costs is measured as an overflow.

#include "graph/graph.h"

namespace opdiff {

// Guards stop a little short of 65504: T5's at 64504, and others at 6e4.
constexpr double least_guard = 6e4;
constexpr double least_mask = 0.999e9;

// For a Clip, or a Min or a Max with a fixed bound, the place of the operand that it limits.
std::optional<size_t> limited_operand(const Graph& graph, const Node& node);

// Gives back to `result` the values of `operand` that were cut to the end of FP16's range.
// Infinities and masks' constants stay cut: they stand for "very large", and still do.
Tensor with_guard_lifted(const Tensor& operand, const Tensor& result);

}  // namespace opdiff
