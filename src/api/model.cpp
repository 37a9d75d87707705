#include "api/model.h"

#include <filesystem>

#include "api/capture.h"
#include "core/error.h"
#include "reference/host/machine_info.h"
#include "tensor/borrowing.h"
#include "tools/trace/reader.h"

namespace opdiff {
namespace {

void read_from_memory(Model::Contents& model, const LoadOptions& options) {
  trace::CarriedModel carried{.path = model.path};
  for (const auto& [name, content] : options.files) {
    const Array array = borrow_array(content);
    carried.files[name] = {array.data, static_cast<size_t>(array.bytes())};
  }
  model.file = api::import_carried(std::move(carried), options.foreign_op);
  model.is_in_memory = true;
}

void read_model(Model::Contents& model, const LoadOptions& options) {
  if (!options.files.empty()) return read_from_memory(model, options);
  const auto reader = trace::Reader::open(model.path, host::machine_memory());
  if (!reader) return api::import_file(model.path, options.checkpoint, model.file);
  if (!options.checkpoint.empty())
    throw InputError("{} holds its own variables, and takes no --checkpoint", model.path);
  const trace::Capture& capture = model.capture.emplace(reader->capture());
  model.captured_samples = reader->samples();
  api::check_stored_arguments(capture, model.path);
  try {
    model.file = api::import_carried(options.as_original ? capture.original.value_or(capture.model)
                                                         : capture.model);
  } catch (const InputError& error) {
    throw InputError("in {}: {}", model.path, error.what());
  }
}

}  // namespace

Model Model::load(const std::string& path, const LoadOptions& options) {
  const auto contents = std::make_shared<Contents>(Contents{path, options.label});
  try {
    read_model(*contents, options);
  } catch (const InputError&) {
    throw;
  } catch (const Error&) {
    contents->obstacle = std::current_exception();
  } catch (const std::bad_alloc&) {
    contents->obstacle = std::current_exception();
  }
  return Model(contents);
}

Model api::writable_form(const Model& model) {
  const std::string exported = "model.onnx";
  const ModelFile& file = model.contents().file;
  if (file.graph.framework != Framework::pytorch || !file.files.opened().contains(exported))
    return model;
  const auto contents = std::make_shared<Model::Contents>(model.contents());
  trace::CarriedModel carried{file.files.opened(), exported};
  std::erase_if(carried.files, [&](const auto& each) { return !each.first.starts_with(exported); });
  contents->file = import_carried(std::move(carried));
  if (std::optional<trace::Capture>& capture = contents->capture) capture->recorded = false;
  return Model(contents);
}

const std::string& Model::name() const {
  return contents_->label.empty() ? contents_->path : contents_->label;
}

const api::ModelFile& Model::Contents::imported() const {
  if (obstacle) std::rethrow_exception(obstacle);
  return file;
}

std::vector<std::string> Model::Contents::sources() const {
  if (is_in_memory) return {};
  std::vector<std::string> paths{path};
  if (file.files.are_carried()) return paths;
  for (const auto& [name, bytes] : file.files.opened()) paths.push_back(name);
  // TensorFlow's file that names the latest checkpoint.
  if (!file.checkpoint.empty())
    paths.push_back(std::filesystem::path(file.checkpoint).replace_filename("checkpoint"));
  return paths;
}

}  // namespace opdiff
