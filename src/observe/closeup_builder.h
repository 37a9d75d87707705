#pragma once

// Counts a pair of tensors into a closeup.

#include <functional>

#include "core/thread_pool.h"
#include "opdiff/closeup.h"
#include "tensor/array.h"

namespace opdiff {

// How wrong the element at a flat index is. Above 1 is wrong, and 0 is exact.
using Wrongness = std::function<double(int64_t at, double reference, double target)>;

struct ErrorRule {
  fact::Wrong rule;
  Wrongness wrongness;
};

// Leaves the tensor's name and its place in the run to the caller.
Closeup build_closeup(ThreadPool& threads, const Array& reference, const Array& target,
                      const ErrorRule& error_rule, size_t most_worst = 10);

}  // namespace opdiff
