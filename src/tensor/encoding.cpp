#include "tensor/encoding.h"

#include <algorithm>

namespace opdiff {
namespace {

double value_of_code(Encoding encoding, int code) {
  const EncodingTraits& type = traits(encoding);
  const int sign = 1 << (type.bits - 1);
  if (encoding == Encoding::uint4) return code;
  if (encoding == Encoding::int4) return (code ^ sign) - sign;
  if (encoding == Encoding::e8m0) return code == 255 ? NAN : std::ldexp(1, code - type.bias);
  if (code == sign && (encoding == Encoding::e4m3fnuz || encoding == Encoding::e5m2fnuz))
    return NAN;
  const int one = 1 << type.fraction_bits;
  const int exponent = (code & (sign - 1)) >> type.fraction_bits;
  const int fraction = code & (one - 1);
  double size = std::ldexp(fraction + (exponent > 0 ? one : 0),
                           std::max(exponent, 1) - type.bias - type.fraction_bits);
  if (size > type.largest) size = encoding == Encoding::e5m2 && fraction == 0 ? HUGE_VAL : NAN;
  return code >= sign ? -size : size;
}

std::vector<double> values_by_code(Encoding encoding) {
  std::vector<double> values(size_t{1} << traits(encoding).bits);
  for (size_t code = 0; code < values.size(); ++code)
    values[code] = value_of_code(encoding, static_cast<int>(code));
  return values;
}

}  // namespace

const EncodingTraits& traits(Encoding encoding) {
  static constexpr std::array<EncodingTraits, 8> table{{
      {4, DType::i8, -8, 7},
      {4, DType::u8, 0, 15},
      {4, DType::f32, -6, 6, 1, 1},
      {8, DType::f32, -448, 448, 3, 7},
      {8, DType::f32, -240, 240, 3, 8},
      {8, DType::f32, -57344, 57344, 2, 15},
      {8, DType::f32, -57344, 57344, 2, 16},
      {8, DType::f32, 0x1p-127, 0x1p127, 0, 127},
  }};
  return table.at(static_cast<size_t>(encoding) - 1);
}

int64_t encoded_bytes(Encoding encoding, int64_t count) {
  return ceil_div(count, 8 / traits(encoding).bits);
}

Array decode_array(Encoding encoding, const Shape& shape, const std::byte* codes) {
  const std::vector<double> values = values_by_code(encoding);
  const int bits = traits(encoding).bits;
  return generate_array(traits(encoding).holder, shape, [&](int64_t at) {
    return values[std::to_integer<size_t>(codes[at * bits / 8] >> (at * bits % 8)) &
                  (values.size() - 1)];
  });
}

std::string encode_array(Encoding encoding, const Array& array) {
  const std::vector<double> values = values_by_code(encoding);
  const int bits = traits(encoding).bits;
  std::string bytes(encoded_bytes(encoding, array.size()), '\0');
  for (int64_t at = 0; at < array.size(); ++at) {
    const auto x = array.at<double>(at);
    const auto found = std::ranges::find_if(
        values, [&](double y) { return x == y || (std::isnan(x) && std::isnan(y)); });
    const auto code = static_cast<uint8_t>((found - values.begin()) % std::ssize(values));
    char& byte = bytes[at * bits / 8];
    byte = static_cast<char>(static_cast<uint8_t>(byte) | code << (at * bits % 8));
  }
  return bytes;
}

}  // namespace opdiff
