#include "cli/model.h"

#include <filesystem>

#include "host/machine.h"
#include "onnx/import.h"
#include "tf/import.h"
#include "trace/reader.h"

namespace opdiff::cli {

namespace {

Model load_capture(const trace::Reader& reader, const std::string& path,
                   const std::string& checkpoint) {
  if (!checkpoint.empty())
    throw InputError("{} holds its own variables, and takes no --checkpoint", path);
  trace::Capture capture = reader.capture();
  Model model{io::ModelFiles(std::move(capture.files)), capture.model, capture.checkpoint};
  try {
    model.graph = tf::is_model(model.files.open(model.path))
                      ? tf::import_model(model.files, model.path, model.checkpoint)
                      : onnx::import_model(model.files, model.path);
  } catch (const InputError& error) {
    throw InputError("in {}: {}", path, error.what());
  }
  return model;
}

}  // namespace

Model load_model(const std::string& path, const std::string& checkpoint) {
  if (const auto reader = trace::Reader::open(path, host::machine_memory()))
    return load_capture(*reader, path, checkpoint);
  std::error_code ignored;
  Model model{.path =
                  std::filesystem::is_directory(path, ignored) ? tf::saved_model_file(path) : path};
  const io::Bytes bytes = model.files.open(model.path);
  if (io::is_hdf5(bytes)) {
    throw InputError(
        "{} is HDF5, but no capture of opdiff's. If it is a Keras model, export it as a SavedModel",
        path);
  }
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
