#pragma once

// From a file or a folder to the sets of tensors in it, one for each sample.

#include <functional>
#include <string>
#include <vector>

#include "cli/raw_tensor.h"
#include "exec/feeds.h"

namespace opdiff::cli {

// It is read only when its turn comes.
struct TensorSet {
  std::string label;
  std::function<TensorFile()> read;
};
using TensorSets = std::vector<TensorSet>;

struct SetRequest {
  bool results;  // or else inputs, from a file that has both
  int64_t most_bytes;
  const Graph* graph = nullptr;  // tells a folder of samples from the scopes of names
  GivenShapes shapes;            // of raw files
};

// `argument` is PATH or NAME=PATH. Throws InputError.
TensorSets open_sets(const std::string& argument, const SetRequest& request);

// Whether the path is one that `open_sets` takes, rather than a model.
bool holds_tensors(const std::string& path);

}  // namespace opdiff::cli
