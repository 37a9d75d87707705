#pragma once

#include "core/thread_pool.h"
#include "opdiff/value_difference.h"
#include "tensor/named_array.h"
#include "tools/trace/reader.h"

namespace opdiff::trace {

using KnownTensors = std::vector<KnownTensor>;

KnownTensors known_from(ThreadPool& threads, const NamedArrays& arrays);

// Sorts them as `names` are. Those that it lacks go last.
void put_in_order(KnownTensors& tensors, const std::vector<std::string>& names);

// Pairs the tensors of one more sample by name, in the order of `first`.
void compare_sample(ThreadPool& threads, const KnownTensors& first, const KnownTensors& second,
                    ValueDifference& difference);

}  // namespace opdiff::trace
