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

namespace api {

// No model can be written from a tape, so the file of one may carry the module's export too. Gives
// that, without the recording; or else the same model.
Model writable_form(const Model& model);

}  // namespace api
}  // namespace opdiff
