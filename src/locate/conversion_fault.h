#pragma once

#include "compare/original.h"

namespace opdiff {

// Finds the op at which the converted graph, even in FP64, leaves its original. The first pass has
// been amended. `drift` is how far its outputs are from the original's, against `tolerance`.
CulpritSite locate_conversion_fault(const RunContext& context, const FirstPass& first_pass,
                                    const Original& original, double drift, double tolerance);

}  // namespace opdiff
