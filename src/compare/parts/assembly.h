#pragma once

// What the graph alone tells of how its outputs are put together.

#include "graph/program.h"

namespace opdiff {

enum class Handling : uint8_t {
  computes,  // its results are new values
  joins,     // a Concat or a stack
  moves,     // rearranges, repeats, drops or pads elements
  converts,  // casts or quantises each element where it is
  picks,     // gives the largest or the least along an axis
};

Handling handling_of(const Node& node);

// The places of the operands whose elements reach the results of an op that does not compute.
std::vector<size_t> data_operands(const Graph& graph, const Node& node);

// For each value, how many readers hand it on toward an output without computing. An output is one
// such reader of itself. No way leads through a loop.
std::vector<int> readers_toward_outputs(const Program& program);

// The value from which moves and casts alone made this one.
ValueId origin_of(const Program& program, ValueId id);

// Whether a join only adds entries of one kind: new ones to a cache, or the steps of a loop that
// the exporter unrolled. `operands` are the reference's, and `result` is its result's shape.
bool joins_like_entries(const Program& program, const Node& node, const Tensors& operands,
                        const Shape& result);

}  // namespace opdiff
