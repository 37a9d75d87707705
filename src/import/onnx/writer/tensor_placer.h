#pragma once

#include "graph/model_writer.h"
#include "import/onnx/reading.h"

namespace opdiff::onnx {

// Gives the tensors of a model that is being written their bytes, inside it or beside it.
class TensorPlacer {
 public:
  // With no `outside`, all stay inside.
  TensorPlacer(TensorReader& source, const Destination* outside)
      : source_(&source), outside_(outside) {}

  // Keeps its name and metadata.
  void fill(TensorProto& tensor, const Array& array, Encoding encoding = {});

  // These take copies from the outline, which has only the places of the bytes.
  void carry(TensorProto& tensor);
  void carry(NodeProto& node);
  void carry(GraphProto& graph);
  void carry(SparseTensorProto& sparse) { carry(*sparse.mutable_values()); }

  // For an initializer of the main graph, whose bytes are not held in memory but wait for `write`.
  // With `converted` they are that array's, in this type; else the tensor's own.
  void postpone(TensorProto& tensor, const Array* converted = nullptr, DType type = DType::f32);
  // Throws UnsupportedError if it is too large for protobuf.
  void write(ModelProto model, std::ostream& out) const;

 private:
  void place(TensorProto& tensor, std::string_view bytes);
  // Notes where so many bytes will lie beside the model, and gives the stream that is there.
  std::ostream& place_outside(TensorProto& tensor, size_t bytes);

  TensorReader* source_;
  const Destination* outside_;
  std::ostream* data_ = nullptr;
  size_t written_ = 0;
  std::map<std::string, std::pair<Array, DType>> postponed_;  // by name
};

// Throws UnsupportedError if it is too large for protobuf.
std::string serialized(const ModelProto& model);

}  // namespace opdiff::onnx
