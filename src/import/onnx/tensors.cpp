#include "import/onnx/tensors.h"

#include <onnx.pb.h>

#include <charconv>

#include "core/error.h"
#include "import/onnx/external_data.h"
#include "import/onnx/types.h"
#include "import/onnx/wire.h"

namespace opdiff::onnx {
namespace {

uint64_t parse_count(const EntryProto& entry) {
  const std::string_view text = entry.value();
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end()) {
    throw InputError("its {} \"{}\" is not a number", entry.key(), text);
  }
  return count;
}

template <class Field>
Array from_field(const Field& field, DType dtype, const Shape& shape) {
  if (field.size() != element_count(shape)) {
    throw InputError("it has shape {} but {} values", to_string(shape), field.size());
  }
  // A 16-bit float is listed as its bits.
  const bool bits = is_float(dtype) && size_of(dtype) == 2;
  Array array = generate_array(bits ? DType::u16 : dtype, shape,
                               [&](int64_t at) { return field[static_cast<int>(at)]; });
  array.dtype = dtype;
  return array;
}

Array from_fields(const TensorProto& tensor, DType dtype, const Shape& shape) {
  switch (dtype) {
    case DType::f32: return from_field(tensor.float_data(), dtype, shape);
    case DType::f64: return from_field(tensor.double_data(), dtype, shape);
    case DType::i64: return from_field(tensor.int64_data(), dtype, shape);
    case DType::u32:
    case DType::u64: return from_field(tensor.uint64_data(), dtype, shape);
    default: return from_field(tensor.int32_data(), dtype, shape);
  }
}

}  // namespace

Array TensorReader::read(const TensorProto& tensor) {
  const auto [dtype, encoding, is_sequence] = element_from_code(tensor.data_type());
  const Shape shape(tensor.dims().begin(), tensor.dims().end());
  try {
    const int64_t count = element_count(shape);
    const auto expected =
        static_cast<size_t>(encoding ? encoded_bytes(*encoding, count) : count * size_of(dtype));
    const Extent extent = extent_of(tensor.raw_data());
    io::Bytes data{bytes_.from(extent.offset), extent.size};
    if (tensor.data_location() == stored_externally) {
      data = external_bytes(tensor, expected);
    } else if (data.size == 0) {
      if (!encoding) return from_fields(tensor, dtype, shape);
      // The list has one entry for each byte.
      data = {from_fields(tensor, DType::u8, {static_cast<int64_t>(expected)}).data, expected};
    }
    if (data.size != expected) {
      throw InputError("{} {} takes {} bytes, but it has {}", name_of(dtype), to_string(shape),
                       expected, data.size);
    }
    return encoding ? Array{dtype, shape, data.data, nullptr, encoding}
                    : adopt_array(dtype, shape, data.data);
  } catch (const Error& error) {
    throw InputError("tensor \"{}\": {}", tensor.name(), error.what());
  }
}

std::optional<io::Bytes> TensorReader::raw_bytes(const TensorProto& tensor) {
  if (tensor.data_location() != stored_externally) {
    const Extent extent = extent_of(tensor.raw_data());
    return tensor.has_raw_data() ? std::optional(io::Bytes{bytes_.from(extent.offset), extent.size})
                                 : std::nullopt;
  }
  try {
    const auto [dtype, encoding, is_sequence] = element_from_code(tensor.data_type());
    const int64_t count = element_count(Shape(tensor.dims().begin(), tensor.dims().end()));
    return external_bytes(tensor,
                          encoding ? encoded_bytes(*encoding, count) : count * size_of(dtype));
  } catch (const UnsupportedError&) {
    return external_bytes(tensor, std::nullopt);
  }
}

// With no length known, it goes to the end of its file.
io::Bytes TensorReader::external_bytes(const TensorProto& tensor, std::optional<size_t> expected) {
  std::string location;
  Extent extent{};
  for (const EntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") extent.offset = parse_count(entry);
    if (entry.key() == "length") expected = parse_count(entry);
  }
  const io::Bytes file = open_external_data(*files_, model_, location);
  extent.size = expected.value_or(file.size - std::min<size_t>(extent.offset, file.size));
  if (extent.offset > file.size || extent.size > file.size - extent.offset) {
    throw InputError("it takes {} bytes from {} on, but {} is cut short at {}", extent.size,
                     extent.offset, location, file.size);
  }
  return {file.from(extent.offset), extent.size};
}

bool is_tensor(const io::Bytes& bytes) { return bytes.text().find_first_of("\x08\x0a\x10") == 0; }

NamedArray read_tensor(const std::string& path, const io::Bytes& bytes) {
  try {
    TensorProto tensor;
    if (!tensor.ParseFromString(outline_of_tensor(bytes.text())) || !tensor.has_data_type())
      throw InputError("it is damaged, or of another format");
    io::ModelFiles files;
    return {tensor.name(), unpacked(TensorReader(files, path, bytes).read(tensor))};
  } catch (const Error& error) {
    throw InputError("cannot read {} as a TensorProto: {}", path, error.what());
  }
}

}  // namespace opdiff::onnx
