#include "cli/model.h"

#include <filesystem>

#include "onnx/import.h"
#include "tf/import.h"

namespace opdiff::cli {

Model load_model(const std::string& path, const std::string& checkpoint) {
  std::error_code ignored;
  Model model{.path =
                  std::filesystem::is_directory(path, ignored) ? tf::saved_model_file(path) : path};
  const io::Bytes bytes = model.files.open(model.path);
  if (tf::is_model(bytes)) {
    model.checkpoint = tf::find_checkpoint(model.path, bytes, checkpoint);
    model.graph = tf::import_model(model.files, model.path, model.checkpoint);
    return model;
  }
  model.graph = onnx::import_model(model.files, model.path);
  if (!checkpoint.empty())
    throw InputError("--checkpoint is for TensorFlow graphs, and {} is ONNX", path);
  return model;
}

}  // namespace opdiff::cli
