#pragma once

#include <set>

#include "tools/quantise/files/op_pairs.h"

namespace opdiff {

// For each quantised edge, the ops that must all be excluded for a tool to leave it in float. The
// first is the one that its cost is put down to: the product that reads it, or else the one that
// made it.
//
// ONNX Runtime's static quantiser quantises an op's result as well as its inputs, and all readers
// share one quantiser. So there an edge has several owners, and elsewhere only its reader. `kept`
// has the ops that the file still has.
std::map<Edge, std::vector<NodeId>> owners_of(const Quantising& quantising, const Program& program,
                                              const std::set<NodeId>& kept);

}  // namespace opdiff
