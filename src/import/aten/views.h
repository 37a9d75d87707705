#pragma once

// A tape leaves out PyTorch's view ops. It says instead where in a storage each tensor lies.

#include "graph/lowering.h"

namespace opdiff::aten {

struct Placement {
  Shape shape;
  Ints strides;
  int64_t offset = 0;
};

// Writes its inputs into `size` elements of memory, each over those before it, and reads `result`
// from there. Throws InputError if one of them lies outside.
Lowering view_lowering(const std::vector<Placement>& inputs, const Placement& result, int64_t size);

}  // namespace opdiff::aten
