#pragma once

#include <memory>
#include <string>

namespace opdiff {

struct LoadOptions {
  std::string checkpoint;  // the prefix of a TensorFlow graph's variables
  // What reports call a model whose file is temporary. They then give no command that names it.
  std::string label;
  bool as_original = false;  // of a trace that holds two models, take the reference's
};

// ONNX; a TensorFlow GraphDef, MetaGraph or SavedModel; or a capture or a trace. It never changes,
// is cheap to copy, and may be used by several threads at once.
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
