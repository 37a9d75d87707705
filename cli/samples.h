#pragma once

#include "cli/options.h"
#include "cli/tensor_sets.h"

namespace opdiff::cli {

struct Sample {
  std::string name;
  TensorSets inputs;
  TensorSets recorded;
};

// Sets that hold the same tensors are samples in turn. Sets that hold others go together, the first
// with the first and so on, and one that has no further samples goes with all. There is at least
// one sample. Throws InputError.
std::vector<Sample> find_samples(const Graph& graph, const std::vector<std::string>& inputs,
                                 const std::vector<std::string>& recorded, int64_t most_bytes,
                                 const GivenShapes& shapes = {});

std::vector<TensorFile> read_all(const TensorSets& sets);

}  // namespace opdiff::cli
