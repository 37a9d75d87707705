#pragma once

// From a file or a folder to the sets of tensors in it, one for each sample.

#include <functional>
#include <string>
#include <vector>

#include "api/inputs/raw_tensor.h"
#include "exec/feeds.h"
#include "opdiff/options.h"

namespace opdiff::api {

// It is read only when its turn comes.
struct TensorSet {
  std::string label;
  std::function<TensorFile()> read;
  std::vector<std::string> files;  // that it reads
};
using TensorSets = std::vector<TensorSet>;

struct SetRequest {
  bool results;  // or else inputs, from a file that has both
  int64_t most_bytes;
  const Graph* graph = nullptr;  // tells a folder of samples from the scopes of names
  GivenShapes shapes;            // of raw files
};

// From PATH or NAME=PATH.
TensorPath tensor_path_in(const std::string& argument);

// Throws InputError.
TensorSets open_sets(const TensorSource& source, const SetRequest& request);

}  // namespace opdiff::api
