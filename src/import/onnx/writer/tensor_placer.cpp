#include "import/onnx/writer/tensor_placer.h"

#include <climits>

#include "core/file_mapping.h"
#include "import/onnx/types.h"

namespace opdiff::onnx {
namespace {

// Tools infer shapes from small constants, and read only those that lie inside.
constexpr size_t least_outside = 1024;
// So that a runtime can map them.
constexpr size_t page_size = 4096;

// By their numbers in onnx.proto.
constexpr uint64_t graph_field = 7;
constexpr uint64_t initializer_field = 5;
constexpr uint64_t raw_data_field = 9;

void describe(TensorProto& tensor, const Shape& shape, int type) {
  tensor.mutable_dims()->Assign(shape.begin(), shape.end());
  tensor.set_data_type(type);
  tensor.clear_float_data();
  tensor.clear_double_data();
  tensor.clear_int32_data();
}

void clear_place(TensorProto& tensor) {
  tensor.clear_raw_data();
  tensor.clear_external_data();
  tensor.clear_data_location();
}

void write_in_pieces(const Array& array, DType type, std::ostream& out) {
  constexpr int64_t piece_size = int64_t{1} << 22;
  for (int64_t first = 0; first < array.size(); first += piece_size) {
    const Array piece{array.dtype,
                      {std::min(piece_size, array.size() - first)},
                      {array.data, array.data.get() + first * size_of(array.dtype)}};
    const Array converted = convert_array(piece, type);
    out << io::Bytes{converted.data, static_cast<size_t>(converted.bytes())}.text();
    release_pages(piece.data, piece.bytes());
  }
}

// What comes before a delimited field's payload.
std::string head_of(uint64_t field, size_t size) {
  std::string head;
  for (uint64_t number : {field << 3 | 2, uint64_t{size}}) {
    for (; number >= 0x80; number >>= 7) head += static_cast<char>(number | 0x80);
    head += static_cast<char>(number);
  }
  return head;
}

void require_parsable(size_t bytes) {
  if (bytes > INT_MAX) throw UnsupportedError("it would pass protobuf's 2 GiB");
}

}  // namespace

void TensorPlacer::fill(TensorProto& tensor, const Array& array, Encoding encoding) {
  describe(tensor, array.shape, code_of(array.dtype, encoding));
  if (encoding) return place(tensor, encode_array(*encoding, array));
  const Array plain = unpacked(array);
  place(tensor, io::Bytes{plain.data, static_cast<size_t>(plain.bytes())}.text());
}

void TensorPlacer::carry(TensorProto& tensor) {
  const std::optional<io::Bytes> bytes = source_->raw_bytes(tensor);
  if (!bytes) return;
  place(tensor, bytes->text());
  if (bytes->size >= least_outside) release_pages(bytes->data, static_cast<int64_t>(bytes->size));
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

void TensorPlacer::postpone(TensorProto& tensor, const Array* converted, DType type) {
  Array array;
  if (converted != nullptr) {
    array = unpacked(*converted);
    describe(tensor, array.shape, code_of(type));
  } else if (const std::optional<io::Bytes> bytes = source_->raw_bytes(tensor)) {
    type = DType::u8;
    array = {type, {static_cast<int64_t>(bytes->size)}, bytes->data};
  } else {
    return;
  }
  clear_place(tensor);
  const size_t size = array.size() * size_of(type);
  if (outside_ != nullptr && size >= least_outside)
    return write_in_pieces(array, type, place_outside(tensor, size));
  if (size > 0) postponed_[tensor.name()] = {array, type};
}

// Fields may come in any order, so the graph goes last, and in it the initializers.
void TensorPlacer::write(ModelProto model, std::ostream& out) const {
  GraphProto& graph = *model.mutable_graph();
  std::vector<std::pair<std::string, const std::pair<Array, DType>*>> tensors;
  size_t size = 0;
  for (const TensorProto& tensor : graph.initializer()) {
    const auto found = postponed_.find(tensor.name());
    const auto* data = found == postponed_.end() ? nullptr : &found->second;
    const size_t bytes = data != nullptr ? data->first.size() * size_of(data->second) : 0;
    std::string head = tensor.SerializeAsString();
    if (data != nullptr) head += head_of(raw_data_field, bytes);
    tensors.emplace_back(head_of(initializer_field, head.size() + bytes) + head, data);
    size += tensors.back().first.size() + bytes;
  }
  graph.clear_initializer();
  require_parsable(model.ByteSizeLong() + size);
  const std::string rest = graph.SerializeAsString();
  model.clear_graph();
  out << model.SerializeAsString() << head_of(graph_field, rest.size() + size) << rest;
  for (const auto& [head, data] : tensors) {
    out << head;
    if (data != nullptr) write_in_pieces(data->first, data->second, out);
  }
}

void TensorPlacer::place(TensorProto& tensor, std::string_view bytes) {
  clear_place(tensor);
  if (outside_ != nullptr && bytes.size() >= least_outside) {
    place_outside(tensor, bytes.size()) << bytes;
  } else if (!bytes.empty()) {
    tensor.set_raw_data(bytes.data(), bytes.size());
  }
}

std::ostream& TensorPlacer::place_outside(TensorProto& tensor, size_t bytes) {
  if (data_ == nullptr) data_ = &outside_->open_data();
  const size_t padding = (page_size - written_ % page_size) % page_size;
  *data_ << std::string(padding, '\0');
  tensor.set_data_location(stored_externally);
  const auto note = [&](const char* key, const std::string& value) {
    EntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  };
  note("location", outside_->name + ".data");
  note("offset", std::to_string(written_ + padding));
  note("length", std::to_string(bytes));
  written_ += padding + bytes;
  return *data_;
}

std::string serialized(const ModelProto& model) {
  require_parsable(model.ByteSizeLong());
  return model.SerializeAsString();
}

}  // namespace opdiff::onnx
