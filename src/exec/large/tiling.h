#pragma once

// Which ops can work on a large tensor without having all of it converted.

#include "graph/graph.h"
#include "tensor/large/slabs.h"

namespace opdiff {

// From this many elements on, an operand is converted as it is read.
constexpr int64_t least_deferred = int64_t{1} << 20;
// From this many on, a result is made and rounded in slabs, and kept in 16 bits if it has no more.
constexpr int64_t least_in_slabs = int64_t{1} << 22;

// Whether it only multiplies that input, which it then reads a tile at a time.
bool multiplies_in_tiles(const Node& node, size_t input);

// For an op with one large result, each slab of which it can make from that slab of its inputs.
std::optional<Slabs> slabs_for(const Graph& graph, const Node& node,
                               std::span<const Tensor> inputs);

}  // namespace opdiff
