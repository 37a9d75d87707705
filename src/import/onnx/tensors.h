#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "io/model_files.h"
#include "tensor/array.h"
#include "tensor/named_array.h"

namespace opdiff::onnx {

class TensorProto;

// TensorProto.DataLocation
constexpr int stored_externally = 1;

// Turns a model's tensors into arrays, which point into the mapped files where they can.
class TensorReader {
 public:
  TensorReader(io::ModelFiles& files, std::filesystem::path model, io::Bytes bytes)
      : files_(&files), model_(std::move(model)), bytes_(std::move(bytes)) {}

  // `tensor` comes from the model's outline. Throws UnsupportedError for a type that opdiff lacks.
  Array read(const TensorProto& tensor);
  // Of any type. Empty if it lists its values instead.
  std::optional<io::Bytes> raw_bytes(const TensorProto& tensor);

 private:
  io::Bytes external_bytes(const TensorProto& tensor, std::optional<size_t> expected);

  io::ModelFiles* files_;
  std::filesystem::path model_;
  io::Bytes bytes_;
};

// Whether a file begins like one TensorProto: with its sizes or its type.
bool is_tensor(const io::Bytes& bytes);

// Throws InputError.
NamedArray read_tensor(const std::string& path, const io::Bytes& bytes);

}  // namespace opdiff::onnx
