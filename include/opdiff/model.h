#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>
#include "opdiff/tensor_ref.h"

namespace opdiff {

// Has a framework compute one op of a tape in FP64: its number there, and its tensors in order.
// The results own their data. Gives none if the framework refuses.
using ForeignOp = std::function<std::vector<TensorRef>(int64_t, const std::vector<TensorRef>&)>;

struct LoadOptions {
  std::string checkpoint;  // the prefix of a TensorFlow graph's variables
  // What reports call a model whose file is temporary. They then give no command that names it.
  std::string label;
  bool as_original = false;  // of a trace that holds two models, take the reference's
  // If there are any, the model's path names one of these, and the disk is not read.
  std::map<std::string, TensorRef> files;
  ForeignOp foreign_op;
};

// ONNX; a TensorFlow GraphDef, MetaGraph or SavedModel; a tape of PyTorch; or a capture or a trace.
// It never changes, is cheap to copy, and may be used by several threads at once.
class Model {
 public:
  // Tells the format by the file's content. Throws InputError. A sound file that opdiff cannot
  // take loads, and makes a run incomplete.
  static Model load(const std::string& path, const LoadOptions& options = {});

  // Its label, or else its path.
  const std::string& name() const;

  // For the library's own use.
  struct Contents;
  explicit Model(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}
  const Contents& contents() const { return *contents_; }

 private:
  std::shared_ptr<const Contents> contents_;
};

}  // namespace opdiff
