#pragma once

// From the bytes of a GraphDef, a MetaGraph or a SavedModel, binary or text, to one MetaGraph.

#include <memory>
#include <string>

#include "io/mapped_file.h"

namespace opdiff::tf {

class MetaGraphDef;

enum class Container : uint8_t { none, graph_def, meta_graph, saved_model };

// By how the file begins, so that one which is cut short is still recognised.
Container container_of(const io::Bytes& bytes);

// Of a SavedModel's graphs it gives the one that serves. Throws InputError.
std::shared_ptr<const MetaGraphDef> parse_model(const io::Bytes& bytes);

// The path in the file called `checkpoint`, which names a folder's latest. Throws InputError.
std::string parse_checkpoint_state(const io::Bytes& bytes);

}  // namespace opdiff::tf
