#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/array.h"
#include "io/mapped_file.h"

namespace opdiff::onnx {

class TensorProto;

// Turns a model's tensors into arrays, which point into the mapped files where they can.
class TensorReader {
 public:
  TensorReader(std::filesystem::path model, io::Bytes bytes)
      : model_(std::move(model)), bytes_(std::move(bytes)) {}

  // `tensor` comes from the model's outline. Throws UnsupportedError for a type that opdiff lacks.
  Array read(const TensorProto& tensor);

 private:
  io::Bytes external_bytes(const TensorProto& tensor, size_t expected);
  const io::Bytes& external_file(const std::string& location);

  std::filesystem::path model_;
  io::Bytes bytes_;
  std::map<std::string, io::Bytes> external_files_;
};

}  // namespace opdiff::onnx
