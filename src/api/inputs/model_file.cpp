#include "api/inputs/model_file.h"

#include <cstdlib>
#include <filesystem>

#include "import/aten/import.h"
#include "import/onnx/import.h"
#include "import/onnx/writer/writer.h"
#include "import/tensorflow/import.h"
#include "import/tensorflow/writer/writer.h"
#include "io/foreign_file.h"

namespace opdiff::api {
namespace {

void import_from_disk(ModelFile& model, const io::Bytes& bytes, const std::string& checkpoint) {
  if (tf::is_model(bytes)) {
    model.checkpoint = tf::find_checkpoint(model.path, bytes, checkpoint);
    model.graph = tf::import_model(model.files, model.path, model.checkpoint);
    return;
  }
  model.graph = aten::is_tape(bytes) ? aten::import_tape(model.files, model.path, {})
                                     : onnx::import_model(model.files, model.path);
  if (!checkpoint.empty())
    throw InputError("--checkpoint is for TensorFlow graphs, and {} is ONNX", model.path);
}

std::unique_ptr<ModelWriter> writer_for(const ModelFile& model, io::ModelFiles& files) {
  if (model.graph.framework == Framework::pytorch) {
    throw InputError(
        "this is the tape of a PyTorch program, from which no model can be written. Call "
        "opdiff.fix or opdiff.reduce on the module, or write its graph with opdiff.capture");
  }
  return model.graph.framework == Framework::tensorflow
             ? tf::open_writer(files, model.path, model.checkpoint)
             : onnx::open_writer(files, model.path);
}

// The Python package's command has Keras load such a file, and leaves its graph in a folder.
std::optional<std::string> export_of_keras_file(const std::string& path) {
  const char* folder = std::getenv("OPDIFF_KERAS_EXPORTS");
  if (folder == nullptr) return std::nullopt;
  std::error_code ignored;
  const std::filesystem::path graph =
      folder / std::filesystem::canonical(path, ignored).relative_path() / "variables.meta";
  return std::filesystem::exists(graph, ignored) ? std::optional(graph.string()) : std::nullopt;
}

}  // namespace

ModelFile import_carried(trace::CarriedModel carried, const ForeignOp& foreign_op) {
  ModelFile model{io::ModelFiles(std::move(carried.files)), carried.path, carried.checkpoint};
  if (aten::is_tape(model.files.open(model.path))) {
    model.graph = aten::import_tape(model.files, model.path, foreign_op);
    return model;
  }
  model.graph = tf::is_model(model.files.open(model.path))
                    ? tf::import_model(model.files, model.path, model.checkpoint)
                    : onnx::import_model(model.files, model.path);
  return model;
}

ModelCopier::ModelCopier(const ModelFile& model)
    : files_(model.files), writer_(writer_for(model, files_)) {}

void import_file(const std::string& path, const std::string& checkpoint, ModelFile& model) {
  std::error_code ignored;
  model.path = std::filesystem::is_directory(path, ignored) ? tf::saved_model_file(path) : path;
  if (const std::optional<std::string> exported = export_of_keras_file(path)) {
    // No report may be written over a file that was read.
    model.files.open(path);
    model.path = *exported;
  }
  const io::Bytes bytes = model.files.open(model.path);
  if (io::is_hdf5(bytes)) {
    throw InputError(
        "{} is HDF5, but no capture of opdiff's. If it is a Keras model, the opdiff command of the "
        "Python package reads it. Or load it in Python, and give it to opdiff.check or write a "
        "SavedModel with model.export",
        path);
  }
  try {
    import_from_disk(model, bytes, checkpoint);
  } catch (const InputError&) {
    // Only now, since a model's weights could look like anything.
    io::refuse_foreign_model(path, bytes);
    throw;
  }
}

}  // namespace opdiff::api
