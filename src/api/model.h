#pragma once

#include <exception>

#include "api/inputs/model_file.h"
#include "opdiff/model.h"

namespace opdiff {

struct Model::Contents {
  std::string path;
  std::string label;
  api::ModelFile file;
  std::exception_ptr obstacle;  // which kept a sound file from being imported
  std::optional<trace::Capture> capture;
  size_t captured_samples = 0;
  bool is_in_memory = false;

  // Throws the obstacle.
  const api::ModelFile& imported() const;
  // The files on the disk that it was read from.
  std::vector<std::string> sources() const;
};

}  // namespace opdiff
