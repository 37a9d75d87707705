#include "io/tensors/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <numeric>

#include "core/error.h"

namespace opdiff::io {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

// In DType's order. NumPy itself has no bfloat16.
constexpr std::array<std::string_view, 13> type_codes{"b1", "i1", "u1", "i2", "u2", "i4", "u4",
                                                      "i8", "u8", "f2", "",   "f4", "f8"};

// The text from a key's value on, in the header's Python dictionary.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = header.find_first_not_of(": \t", colon);
  if (start == std::string_view::npos) throw InputError("its header has no {}", key);
  return header.substr(start);
}

std::string_view type_text(std::string_view header) {
  const std::string_view text = value_of(header, "descr");
  if (text[0] == '[') throw NoNumbers("it holds records, not plain numbers");
  return text.substr(1, text.find(text[0], 1) - 1);
}

DType parse_type(std::string_view text) {
  const std::string_view code = text.substr(std::min(text.find_first_not_of("<>|="), text.size()));
  if (code.starts_with('O')) {
    throw NoNumbers("it holds pickled Python objects; save plain arrays with numpy.savez");
  }
  // NumPy saves the types of ml_dtypes as bare bytes, and only one of them has two.
  if (code == "V2") return DType::bf16;
  if (code == "V1" || code == "f1") {
    throw NoNumbers(
        "it holds one of ml_dtypes' small types, and NumPy has not saved which. Save it with "
        ".astype(numpy.float32)");
  }
  if (code.starts_with('U') || code.starts_with('S'))
    throw NoNumbers("it holds text, of type \"{}\"", text);
  const auto* found = std::ranges::find(type_codes, code);
  if (code.empty() || found == type_codes.end()) {
    throw NoNumbers("its element type \"{}\" is not a boolean, an integer or a float", text);
  }
  return static_cast<DType>(found - type_codes.begin());
}

Shape parse_shape(std::string_view header) {
  std::string_view text = value_of(header, "shape");
  const size_t end = text.find(')');
  if (text[0] != '(' || end == std::string_view::npos) throw InputError("its shape is no tuple");
  text = text.substr(1, end - 1);
  Shape shape;
  // Python 2 wrote an L after each size.
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    const auto [next, error] = std::from_chars(&text[at], text.end(), shape.emplace_back());
    if (error != std::errc()) throw InputError("its shape ({}) is not a list of sizes", text);
    at = next - text.begin();
  }
  return shape;
}

// A copy in the machine's byte order, with the last axis fastest.
Bytes rearranged(std::string_view data, const Shape& shape, int64_t size, bool fortran, bool swap) {
  Ints strides = dense_strides(fortran ? Shape(shape.rbegin(), shape.rend()) : shape);
  if (fortran) std::ranges::reverse(strides);
  std::string result;
  Ints index(shape.size(), 0);
  for (int64_t left = element_count(shape); left > 0; --left, next_index(index, shape)) {
    const int64_t at = std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
    result += data.substr(at * size, size);
    if (swap) std::reverse(result.end() - size, result.end());
  }
  return own_bytes(std::move(result));
}

struct NpyHeader {
  DType dtype;
  Shape shape;
  size_t start;
  bool fortran;
  bool swap;
};

// `text` is the start of a file of `size` bytes.
NpyHeader parse_header(std::string_view text, size_t size) {
  if (!text.starts_with(magic)) throw InputError("it is not in NumPy's .npy format");
  if (text.size() < 12) throw InputError("it ends inside its header");
  if (text[6] < 1 || text[6] > 3) throw InputError("its format version {} is unknown", +text[6]);
  const size_t length_bytes = text[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &text[8], length_bytes);
  const size_t start = 8 + length_bytes + length;
  if (start > text.size()) throw InputError("it ends inside its header");

  const std::string_view header = text.substr(start - length, length);
  const std::string_view type = type_text(header);
  const DType dtype = parse_type(type);
  const Shape shape = parse_shape(header);
  const auto expected = static_cast<size_t>(element_count(shape) * size_of(dtype));
  if (size - start != expected) {
    throw InputError("{} {} takes {} bytes, but it has {}", name_of(dtype), to_string(shape),
                     expected, size - start);
  }
  const std::string_view order = value_of(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False"))
    throw InputError("its fortran_order is neither True nor False");
  return {dtype, shape, start, order.starts_with("True"), type.starts_with('>')};
}

NpyHeader header_of(std::string_view text, size_t size, const std::string& label) {
  try {
    return parse_header(text, size);
  } catch (const NoNumbers& error) {
    throw NoNumbers("cannot read {}: {}", label, error.what());
  } catch (const Error& error) {
    throw InputError("cannot read {}: {}", label, error.what());
  }
}

}  // namespace

bool is_npy(const Bytes& bytes) { return bytes.text().starts_with(magic); }

void check_npy_size(std::string_view start, size_t size, const std::string& label) {
  header_of(start, size, label);
}

Array parse_npy(const Bytes& bytes, const std::string& label) {
  const auto [dtype, shape, start, fortran, swap] = header_of(bytes.text(), bytes.size, label);
  if (!fortran && !swap) return adopt_array(dtype, shape, bytes.from(start));
  return adopt_array(
      dtype, shape,
      rearranged(bytes.text().substr(start), shape, size_of(dtype), fortran, swap).data);
}

std::string format_npy(const Array& array) {
  if (array.dtype == DType::bf16) return format_npy(convert_array(array, DType::f32));
  std::string sizes;
  for (const int64_t size : array.shape) sizes += fmt::format("{},", size);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   size_of(array.dtype) == 1 ? '|' : '<',
                                   type_codes.at(static_cast<size_t>(array.dtype)), sizes);
  // The data starts at a multiple of 64.
  header.append(63 - (header.size() + 10) % 64, ' ') += '\n';
  std::string result(magic);
  result += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  result += header;
  result += Bytes{array.data, static_cast<size_t>(array.bytes())}.text();
  return result;
}

}  // namespace opdiff::io
