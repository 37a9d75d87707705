#pragma once

#include <string>

#include "graph/graph.h"
#include "io/model_files.h"

namespace opdiff::tf {

// Whether a file begins like a GraphDef, a MetaGraph or a SavedModel.
bool is_model(const io::Bytes& bytes);

// The file of a SavedModel's graph. Throws InputError if the folder has none.
std::string saved_model_file(const std::string& folder);

// The prefix of the checkpoint: the one that the user named, or else the one in a SavedModel or
// beside a MetaGraph. Empty if there is none. Throws InputError.
std::string find_checkpoint(const std::string& model, const io::Bytes& bytes,
                            const std::string& named);

// Throws InputError if the files are not sound. A node that is malformed, or that opdiff cannot
// run, is kept and marked.
Graph import_model(io::ModelFiles& files, const std::string& path, const std::string& checkpoint);

}  // namespace opdiff::tf
