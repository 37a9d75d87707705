#pragma once

// A file of bare elements, as trtexec and C programs write them.

#include "graph/graph.h"
#include "io/mapped_file.h"

namespace opdiff::api {

// From --shape.
using GivenShapes = std::map<ValueId, Shape>;

class RawTensor {
 public:
  RawTensor(const Graph& graph, ValueId id, const GivenShapes& shapes);

  bool fits(const io::Bytes& bytes) const;
  // In the tensor's declared type and this machine's byte order. Throws InputError.
  Array read(const std::string& path, const io::Bytes& bytes) const;

 private:
  const Value* value_;
  std::optional<Shape> shape_;
};

}  // namespace opdiff::api
