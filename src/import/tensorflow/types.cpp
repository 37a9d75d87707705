#include "import/tensorflow/types.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "core/text.h"

namespace opdiff::tf {
namespace {

constexpr int reference_offset = 100;
// A few bytes of a file can declare a constant of any size.
constexpr int64_t most_repeated_bytes = int64_t{1} << 31;
constexpr int64_t least_tiled_bytes = int64_t{4} << 20;
// A process has only some 65,000 mappings.
constexpr int64_t most_tiles = 64;
constexpr int64_t tile_unit = 65536;

// A slot for an optimiser's state is a large constant of zeros that no run reads. These pages cost
// nothing until then.
Array zeros(DType dtype, const Shape& shape) {
  const size_t bytes = element_count(shape) * size_of(dtype) + 1;
  void* pages = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw InputError("its shape {} is too large", to_string(shape));
  const auto unmap = [pages, bytes](const std::byte*) { munmap(pages, bytes); };
  return {dtype, shape, {static_cast<const std::byte*>(pages), unmap}};
}

// A large one maps the same pages again and again, so a small file cannot fill the memory.
std::shared_ptr<const std::byte> with_last_repeated(const Array& listed, int64_t count) {
  const int64_t size = size_of(listed.dtype);
  const auto fill = [&](std::byte* to, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += size)
      std::memcpy(to + at, listed.data.get() + listed.bytes() - size, size);
  };
  const int64_t bytes = count * size;
  if (bytes - listed.bytes() < least_tiled_bytes) {
    std::vector<std::byte> whole(bytes);
    std::memcpy(whole.data(), listed.data.get(), listed.bytes());
    fill(whole.data() + listed.bytes(), bytes - listed.bytes());
    return make_array(DType::u8, {bytes}, std::move(whole)).data;
  }
  const int64_t tile = ceil_div(bytes, most_tiles * tile_unit) * tile_unit;
  std::vector<std::byte> pattern(tile);
  fill(pattern.data(), tile);
  const std::shared_ptr<const std::byte> pages = zeros(DType::u8, {most_tiles * tile}).data;
  auto* start = const_cast<std::byte*>(pages.get());
  const int file = memfd_create("opdiff", MFD_CLOEXEC);
  bool sound = file >= 0 && write(file, pattern.data(), tile) == tile;
  for (int64_t at = 0; sound && at < bytes; at += tile) {
    sound = mmap(start + at, tile, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
                 file, 0) != MAP_FAILED;
  }
  if (file >= 0) close(file);
  if (!sound) throw InputError("the system refused {} for it", byte_count(bytes));
  std::memcpy(start, listed.data.get(), listed.bytes());
  return pages;
}

// The last value stands for all that are left out.
template <class Field>
Array from_values(const Field& values, DType dtype, const Shape& shape) {
  const int64_t count = element_count(shape);
  if (values.size() > count) {
    throw InputError("it has shape {} but {} values", to_string(shape), values.size());
  }
  if (values.empty() || (values.size() == 1 && values[0] == 0 && count > 1)) {
    return zeros(dtype, shape);
  }
  if (count * size_of(dtype) > most_repeated_bytes) {
    throw UnsupportedError("a constant of over {}", byte_count(most_repeated_bytes));
  }
  // A 16-bit float is listed as its bits.
  const bool bits = is_float(dtype) && size_of(dtype) == 2;
  const Array listed = generate_array(bits ? DType::u16 : dtype, {values.size()},
                                      [&](int64_t at) { return values[static_cast<int>(at)]; });
  return {dtype, shape, with_last_repeated(listed, count)};
}

}  // namespace

std::optional<DType> find_dtype(int code) {
  switch (code % reference_offset) {
    case DT_BOOL: return DType::boolean;
    case DT_INT8: return DType::i8;
    case DT_UINT8: return DType::u8;
    case DT_INT16: return DType::i16;
    case DT_UINT16: return DType::u16;
    case DT_INT32: return DType::i32;
    case DT_UINT32: return DType::u32;
    case DT_INT64: return DType::i64;
    case DT_UINT64: return DType::u64;
    case DT_HALF: return DType::f16;
    case DT_BFLOAT16: return DType::bf16;
    case DT_FLOAT: return DType::f32;
    case DT_DOUBLE: return DType::f64;
    default: return std::nullopt;
  }
}

std::string describe_type(int code) {
  code %= reference_offset;
  if (!DataType_IsValid(code)) return fmt::format("type {}", code);
  return "type " + lowercase(DataType_Name(code).substr(3));
}

DType dtype_from_code(int code) {
  const std::optional<DType> dtype = find_dtype(code);
  if (!dtype) throw UnsupportedError("{}", describe_type(code));
  return *dtype;
}

Shape sizes_of(const TensorShapeProto& shape) {
  Shape sizes;
  for (const TensorShapeProto::Dim& dimension : shape.dim()) sizes.push_back(dimension.size());
  return sizes;
}

std::optional<Dimensions> dimensions_of(const TensorShapeProto& shape) {
  if (shape.unknown_rank()) return std::nullopt;
  Dimensions dimensions;
  for (const int64_t size : sizes_of(shape)) {
    dimensions.push_back({size < 0 ? std::nullopt : std::optional(size)});
  }
  return dimensions;
}

Array read_tensor(const TensorProto& tensor, const std::shared_ptr<const void>& owner) {
  const DType dtype = dtype_from_code(tensor.dtype());
  const Shape shape = sizes_of(tensor.tensor_shape());
  const int64_t bytes = checked_bytes(shape, dtype);
  if (const std::string& content = tensor.tensor_content(); !content.empty()) {
    if (std::ssize(content) != bytes) {
      throw InputError("its shape {} needs {} bytes, but it has {}", to_string(shape), bytes,
                       content.size());
    }
    return adopt_array(dtype, shape, {owner, reinterpret_cast<const std::byte*>(content.data())});
  }
  switch (dtype) {
    case DType::boolean: return from_values(tensor.bool_val(), dtype, shape);
    case DType::u32: return from_values(tensor.uint32_val(), dtype, shape);
    case DType::i64: return from_values(tensor.int64_val(), dtype, shape);
    case DType::u64: return from_values(tensor.uint64_val(), dtype, shape);
    case DType::f16:
    case DType::bf16: return from_values(tensor.half_val(), dtype, shape);
    case DType::f32: return from_values(tensor.float_val(), dtype, shape);
    case DType::f64: return from_values(tensor.double_val(), dtype, shape);
    default: return from_values(tensor.int_val(), dtype, shape);
  }
}

DataType code_of(DType dtype) {
  int code = DT_FLOAT;
  while (find_dtype(code) != dtype) ++code;
  return static_cast<DataType>(code);
}

bool is_float_code(int code) { return is_float(find_dtype(code).value_or(DType::i32)); }

void write_shape(const Shape& shape, TensorShapeProto& proto) {
  for (const int64_t size : shape) proto.add_dim()->set_size(size);
}

void write_tensor(const Array& array, TensorProto& proto) {
  proto.set_dtype(code_of(array.dtype));
  write_shape(array.shape, *proto.mutable_tensor_shape());
  proto.set_tensor_content(array.data.get(), array.bytes());
}

bool has_function(const NodeDef& node) {
  return std::ranges::any_of(node.attr(), [](const auto& entry) {
    return entry.second.has_func() || entry.second.list().func_size() > 0;
  });
}

const AttrValue* find_attribute(const NodeDef& node, std::string_view name) {
  const auto found = node.attr().find(std::string(name));
  return found == node.attr().end() ? nullptr : &found->second;
}

}  // namespace opdiff::tf
