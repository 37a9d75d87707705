#pragma once

// A frozen variable is a constant, so a function that took its handle must take a tensor.

#include <map>

#include "import/tensorflow/types.h"

namespace opdiff::tf {

// `tensors` are the node's inputs that were handles, by position. The node gets copies of its
// functions, which are added to the library. Throws UnsupportedError if one does more than read
// them.
void thaw_arguments(NodeDef& node, const std::map<int, DType>& tensors,
                    FunctionDefLibrary& library);

}  // namespace opdiff::tf
