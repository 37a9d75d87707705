#pragma once

// The JSON that NVIDIA's Polygraphy writes with --save-inputs and --save-outputs.

#include <string>
#include <vector>

#include "io/mapped_file.h"
#include "tensor/named_array.h"

namespace opdiff::io {

bool is_json(const Bytes& bytes);

struct PolygraphyRunner {
  std::string name;  // empty in a file of inputs
  std::vector<NamedArrays> samples;
};

std::vector<PolygraphyRunner> parse_polygraphy(const Bytes& bytes, const std::string& label,
                                               int64_t most_bytes);

}  // namespace opdiff::io
