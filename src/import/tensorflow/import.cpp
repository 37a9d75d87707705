#include "import/tensorflow/import.h"

#include <algorithm>

#include "import/tensorflow/endpoints.h"
#include "import/tensorflow/model_file.h"
#include "import/tensorflow/types.h"
#include "import/tensorflow/variables/first_values.h"

namespace opdiff::tf {
namespace {

namespace fs = std::filesystem;

// Before this version of GraphDef, a placeholder with a scalar's shape could take any.
constexpr int scalars_since = 22;

bool exists_on_disk(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

void open_old_placeholders(Graph& graph, const GraphDef& proto) {
  // A graph that was put together by hand has no version.
  const int version = proto.versions().producer();
  if (version == 0 || version >= scalars_since) return;
  for (const ValueId id : graph.main.inputs) {
    Value& input = graph.values[id];
    if (input.is_variable || !input.shape || !input.shape->empty()) continue;
    input.shape.reset();
  }
}

}  // namespace

bool is_model(const io::Bytes& bytes) { return container_of(bytes) != Container::none; }

std::string saved_model_file(const std::string& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (exists_on_disk(fs::path(folder) / name)) return fs::path(folder) / name;
  }
  throw InputError("cannot read {}: it is a directory, and holds no saved_model.pb", folder);
}

std::string find_checkpoint(const std::string& model, const io::Bytes& bytes,
                            const std::string& named) {
  if (!named.empty()) return checkpoint_prefix(named);
  const Container container = container_of(bytes);
  const std::string prefix = container == Container::saved_model
                                 ? fs::path(model).parent_path() / "variables" / "variables"
                                 : fs::path(model).replace_extension();
  return container != Container::graph_def && exists_on_disk(prefix + ".index") ? prefix : "";
}

Reading read_model(io::ModelFiles& files, const std::string& path, const std::string& checkpoint) {
  const io::Bytes bytes = files.open(path);
  try {
    const std::shared_ptr<const MetaGraphDef> model = parse_model(bytes);
    if (model->graph_def().node().empty()) throw InputError("it has no nodes");
    Reading reading = read_graph(model->graph_def(), model);
    open_old_placeholders(reading.graph, model->graph_def());
    find_initializers(reading);
    if (!checkpoint.empty()) {
      Checkpoint variables(files, checkpoint);
      restore_variables(reading, variables, "checkpoint " + checkpoint);
    }
    find_gradient_seeds(reading);
    find_outputs(reading, *model);
    reading.model = model;
    return reading;
  } catch (const InputError& error) {
    throw InputError("cannot read {}: {}", path, error.what());
  }
}

Graph import_model(io::ModelFiles& files, const std::string& path, const std::string& checkpoint) {
  return std::move(read_model(files, path, checkpoint).graph);
}

}  // namespace opdiff::tf
