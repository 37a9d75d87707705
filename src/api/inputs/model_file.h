#pragma once

#include <memory>
#include <string>

#include "graph/model_writer.h"
#include "io/model_files.h"
#include "opdiff/model.h"
#include "tools/trace/format.h"

namespace opdiff::api {

struct ModelFile {
  io::ModelFiles files;
  std::string path;        // of the graph, among the files
  std::string checkpoint;  // the prefix of its variables, if it has one
  Graph graph;
};

// Tells the format by the file's content. `checkpoint` may be empty. Throws InputError. If it
// throws, `model` still lists the files that were opened.
void import_file(const std::string& path, const std::string& checkpoint, ModelFile& model);

// From files in memory.
ModelFile import_carried(trace::CarriedModel carried, const ForeignOp& foreign_op = {});

// Writes changed copies of a model, which must outlive it.
class ModelCopier {
 public:
  explicit ModelCopier(const ModelFile& model);
  ModelCopier(const ModelCopier&) = delete;
  ModelCopier& operator=(const ModelCopier&) = delete;

  ModelWriter& writer() const { return *writer_; }

 private:
  io::ModelFiles files_;  // its own list, since other threads may be reading the model's
  std::unique_ptr<ModelWriter> writer_;
};

}  // namespace opdiff::api
