#pragma once

// Reads the tape of a PyTorch program. docs/internals/tape.md has its format.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "io/model_files.h"
#include "opdiff/model.h"

namespace opdiff::aten {

bool is_tape(const io::Bytes& bytes);

// Without `foreign_op`, the ops that need PyTorch are unsupported. Throws InputError.
Graph import_tape(io::ModelFiles& files, const std::string& path, const ForeignOp& foreign_op);

// What the writer of a tape must know of an op that opdiff lowers itself.
struct KnownOp {
  std::vector<std::string> arguments;  // those that it reads
  size_t results;
};

// `arguments` are the names of those that are not None.
std::optional<KnownOp> known_op(const std::string& op, std::span<const std::string> arguments);

}  // namespace opdiff::aten
