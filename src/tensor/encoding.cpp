#include "tensor/encoding.h"

#include <algorithm>

namespace opdiff {
namespace {

double value_of_code(Format format, int code) {
  const FormatTraits& type = traits(format);
  const int sign = 1 << (type.bits - 1);
  if (type.is_integer()) return type.lowest < 0 ? (code ^ sign) - sign : code;
  if (type.lowest > 0) return code == 2 * sign - 1 ? NAN : std::ldexp(1, code - type.bias);
  if (code == sign && type.specials == Specials::unsigned_zero) return NAN;
  const int one = 1 << type.fraction_bits;
  const int exponent = (code & (sign - 1)) >> type.fraction_bits;
  const int fraction = code & (one - 1);
  double size = std::ldexp(fraction + (exponent > 0 ? one : 0),
                           std::max(exponent, 1) - type.bias - type.fraction_bits);
  if (size > type.largest) size = fraction == 0 ? type.overflowed() : NAN;
  return code >= sign ? -size : size;
}

using CodeTable = std::array<float, 256>;

const CodeTable& values_by_code(Format format) {
  static const auto tables = [] {
    std::array<CodeTable, format_table.size()> all{};
    for (size_t row = 0; row < all.size(); ++row) {
      for (int code = 0; format_table[row].bits <= 8 && code < 1 << format_table[row].bits; ++code)
        all[row][code] = static_cast<float>(value_of_code(static_cast<Format>(row), code));
    }
    return all;
  }();
  return tables.at(static_cast<size_t>(format));
}

size_t code_at(const std::byte* codes, int bits, int64_t index) {
  return std::to_integer<size_t>(codes[index * bits / 8] >> (index * bits % 8)) &
         ((1U << bits) - 1);
}

// The upper half of an FP32 word tells any two values of these formats apart.
size_t key_of_value(float x) { return std::bit_cast<uint32_t>(std::isnan(x) ? NAN : x) >> 16; }

}  // namespace

float packed_value(Format format, const std::byte* codes, int64_t index) {
  return values_by_code(format)[code_at(codes, traits(format).bits, index)];
}

int64_t encoded_bytes(Format format, int64_t count) {
  return ceil_div(count, 8 / traits(format).bits);
}

Array decode_array(Format format, const Shape& shape, const std::byte* codes) {
  const CodeTable& values = values_by_code(format);
  const int bits = traits(format).bits;
  return generate_array(traits(format).holder, shape,
                        [&](int64_t at) { return values[code_at(codes, bits, at)]; });
}

Array unpacked(const Array& array) {
  return array.packing ? decode_array(*array.packing, array.shape, array.data.get()) : array;
}

Array packed(Format format, const Array& array) {
  const std::string bytes = encode_array(format, array);
  Array result =
      make_array(traits(format).holder, array.shape, std::vector(bytes.begin(), bytes.end()));
  result.packing = format;
  return result;
}

std::string encode_array(Format format, const Array& array) {
  if (array.packing == format)
    return {reinterpret_cast<const char*>(array.data.get()), static_cast<size_t>(array.bytes())};
  const int bits = traits(format).bits;
  std::vector<uint8_t> codes(size_t{1} << 16);
  for (int code = (1 << bits) - 1; code >= 0; --code)
    codes[key_of_value(values_by_code(format)[code])] = static_cast<uint8_t>(code);
  const int64_t size = array.size();
  std::string bytes(encoded_bytes(format, size), '\0');
  for (int64_t at = 0; at < size; ++at) {
    char& byte = bytes[at * bits / 8];
    byte = static_cast<char>(static_cast<uint8_t>(byte) | codes[key_of_value(array.at<float>(at))]
                                                              << (at * bits % 8));
  }
  return bytes;
}

}  // namespace opdiff
