#pragma once

#include "graph/graph.h"

namespace opdiff::aten {

// One op that is written as a graph of simpler ones: a decomposition of PyTorch's, or the formula
// that a user's kernel stands for. Nothing is rounded between them.
Lowering formula_lowering(Graph formula);

}  // namespace opdiff::aten
