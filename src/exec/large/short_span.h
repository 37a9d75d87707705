#pragma once

#include "exec/interpreter.h"

namespace opdiff {

// The results of `last`, computed from the nearest recorded tensors before it, in a time that does
// not depend on the size of the graph. None unless a few plain ops lead there; `Program::span` then
// serves. `source` gives the program's own data.
std::optional<Tensors> run_short_span(const Interpreter& source, const Recording& recording,
                                      NodeId last, Backend& backend,
                                      const std::function<OpNumerics(NodeId)>& numerics);

}  // namespace opdiff
