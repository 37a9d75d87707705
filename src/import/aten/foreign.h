#pragma once

// Results that PyTorch itself has computed in FP64, and for which no bound can be derived.

#include "graph/lowering.h"
#include "opdiff/model.h"

namespace opdiff::aten {

// Its bound comes from how far the results move when the operands move by a rounding of `format`.
Lowering foreign_lowering(ForeignOp compute, int64_t number, Format format);

// Gives its one input, with a bound of this share of each element and of their typical size.
Lowering expectation_lowering(double tolerance);

}  // namespace opdiff::aten
