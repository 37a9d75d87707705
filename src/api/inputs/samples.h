#pragma once

#include "api/inputs/tensor_sets.h"
#include "opdiff/options.h"

namespace opdiff::api {

struct Sample {
  std::string name;
  TensorSets inputs;
  TensorSets recorded;
};

// Sets that hold the same tensors are samples in turn. Sets that hold others go together, the first
// with the first and so on, and one that has no further samples goes with all. There is at least
// one sample. Throws InputError.
std::vector<Sample> find_samples(const Graph& graph, const std::vector<TensorSource>& inputs,
                                 const std::vector<TensorSource>& recorded, int64_t most_bytes,
                                 const GivenShapes& shapes = {});

std::vector<TensorFile> read_all(const TensorSets& sets);

}  // namespace opdiff::api
