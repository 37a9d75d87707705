#include "import/onnx/writer/tensor_placer.h"

#include <climits>

#include "import/onnx/types.h"

namespace opdiff::onnx {
namespace {

// Tools infer shapes from small constants, and read only those that lie inside.
constexpr size_t least_outside = 1024;
// So that a runtime can map them.
constexpr size_t page_size = 4096;

}  // namespace

void TensorPlacer::fill(TensorProto& tensor, const Array& array, Encoding encoding) {
  tensor.mutable_dims()->Assign(array.shape.begin(), array.shape.end());
  tensor.set_data_type(code_of(array.dtype, encoding));
  tensor.clear_float_data();
  tensor.clear_double_data();
  tensor.clear_int32_data();
  if (encoding) return place(tensor, encode_array(*encoding, array));
  const Array plain = unpacked(array);
  place(tensor, io::Bytes{plain.data, static_cast<size_t>(plain.bytes())}.text());
}

void TensorPlacer::carry(TensorProto& tensor) {
  if (const std::optional<io::Bytes> bytes = source_->raw_bytes(tensor))
    place(tensor, bytes->text());
}

void TensorPlacer::carry(NodeProto& node) {
  for (AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_t()) carry(*attribute.mutable_t());
    if (attribute.has_g()) carry(*attribute.mutable_g());
    if (attribute.has_sparse_tensor()) carry(*attribute.mutable_sparse_tensor());
  }
}

void TensorPlacer::carry(GraphProto& graph) {
  for (NodeProto& node : *graph.mutable_node()) carry(node);
  for (TensorProto& tensor : *graph.mutable_initializer()) carry(tensor);
  for (SparseTensorProto& sparse : *graph.mutable_sparse_initializer()) carry(sparse);
}

void TensorPlacer::place(TensorProto& tensor, std::string_view bytes) {
  tensor.clear_raw_data();
  tensor.clear_external_data();
  tensor.clear_data_location();
  if (outside_ == nullptr || bytes.size() < least_outside) {
    if (!bytes.empty()) tensor.set_raw_data(bytes.data(), bytes.size());
    return;
  }
  if (data_ == nullptr) data_ = &outside_->open_data();
  const size_t padding = (page_size - written_ % page_size) % page_size;
  *data_ << std::string(padding, '\0') << bytes;
  tensor.set_data_location(stored_externally);
  const auto note = [&](const char* key, const std::string& value) {
    EntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  };
  note("location", outside_->name + ".data");
  note("offset", std::to_string(written_ + padding));
  note("length", std::to_string(bytes.size()));
  written_ += padding + bytes.size();
}

std::string serialized(const ModelProto& model) {
  if (model.ByteSizeLong() > INT_MAX) throw UnsupportedError("it would pass protobuf's 2 GiB");
  return model.SerializeAsString();
}

}  // namespace opdiff::onnx
