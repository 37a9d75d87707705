#pragma once

#include <map>
#include <string>

#include "io/mapped_file.h"

namespace opdiff::io {

// The files that make up one model, by path. It notes those that an importer opens, so that a
// capture can carry them, and serves them again when the capture is run.
class ModelFiles {
 public:
  using Contents = std::map<std::string, Bytes>;

  // Those on the disk.
  ModelFiles() = default;
  // These alone.
  explicit ModelFiles(Contents carried) : opened_(std::move(carried)), carried_(true) {}

  bool are_carried() const { return carried_; }
  // Throws InputError.
  Bytes open(const std::string& path);
  const Contents& opened() const { return opened_; }

 private:
  Contents opened_;
  bool carried_ = false;
};

}  // namespace opdiff::io
