#pragma once

// Which op of a quantised file stands for which of its original.

#include <map>

#include "graph/program.h"
#include "graph/quantised.h"

namespace opdiff {

// For each value, the ops that read it.
using Readers = std::vector<std::vector<NodeId>>;
Readers readers_in(const Program& program);

// It only takes a tensor to its codes, or back.
bool is_quantiser(const Node& node);
// On floats or on codes.
bool is_any_product(const Node& node);
// A quantiser whose range begins at 0 does such an op's work, and so tools drop it.
inline bool can_be_dropped(const Node& node) {
  return node.is_one_of({OpKind::relu, OpKind::clamp});
}

// From the file's ops to the original's, as far as names tell. Tools keep an op's name or add to
// it, and they keep the name of its result or of the Relu's after it.
std::map<NodeId, NodeId> pair_ops_by_name(const Program& original, const Program& file);

}  // namespace opdiff
