#pragma once

#include "compare/first_pass.h"

namespace opdiff {

// For a run that agrees: an op whose real kernel, in some runtime, would make it diverge.
std::optional<fact::WeakKernel> find_weak_kernel(const RunContext& context,
                                                 const FirstPass& first_pass);

}  // namespace opdiff
