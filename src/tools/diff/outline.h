#pragma once

// A graph reduced to what a comparison looks at: its ops and inputs, with constants folded into
// their readers, and with Casts between floats and the plumbing of loops seen through.

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace opdiff {

constexpr size_t no_item = SIZE_MAX;

struct Outline {
  struct Operand {
    size_t item = no_item;
    size_t output = 0;
    const Value* constant = nullptr;
    uint64_t weights = 0;  // a hash of the constant
  };

  struct Reader {
    size_t item;
    size_t input;
  };

  struct Item {
    std::string name;
    std::string type;
    Source source;
    std::optional<Format> precision;
    std::map<std::string, std::string> attributes;
    std::vector<Operand> inputs;
    std::vector<Reader> readers;
  };

  struct Cast {
    const Node* node;
    Operand input;
    DType to;
  };

  std::vector<Item> items;  // each after its inputs
  std::vector<Cast> casts;
};

// It points into the graph.
Outline outline_of(const Graph& graph);

}  // namespace opdiff
