#include "import/onnx/import.h"

#include <onnx.pb.h>

#include <algorithm>

#include "import/onnx/functions.h"
#include "import/onnx/graph_reader.h"
#include "import/onnx/wire.h"

namespace opdiff::onnx {
namespace {

constexpr int64_t newest_opset = 29;

ModelProto parse_model(std::string_view bytes) {
  if (bytes.empty()) throw InputError("it is empty");
  ModelProto model;
  if (!model.ParseFromString(outline_of(bytes)) || !model.has_graph()) {
    throw InputError("it is damaged, or no ONNX or TensorFlow file");
  }
  return model;
}

int64_t opset_of(const ModelProto& model) {
  if (model.opset_import().empty()) {
    throw InputError("it names no opset, so it is cut short or older than ONNX 1.0");
  }
  const auto found = std::ranges::find_if(
      model.opset_import(), [](const OperatorSetProto& set) { return is_default(set.domain()); });
  if (found == model.opset_import().end()) return newest_opset;
  return found->version();
}

}  // namespace

Reading::Reading(io::ModelFiles& files, const std::string& path)
    : tensors(files, path, files.open(path)) {
  try {
    model = parse_model(files.open(path).text());
    inline_functions(model);
    opset = opset_of(model);
    read_graph(*this);
  } catch (const InputError& error) {
    throw InputError("cannot read {}: {}", path, error.what());
  }
  if (opset <= newest_opset) return;
  graph.notes.emplace_back(fact::NewerOpset{opset, newest_opset});
}

Graph import_model(io::ModelFiles& files, const std::string& path) {
  return std::move(Reading(files, path).graph);
}

}  // namespace opdiff::onnx
