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

std::vector<double> values_by_code(Format format) {
  std::vector<double> values(size_t{1} << traits(format).bits);
  for (size_t code = 0; code < values.size(); ++code)
    values[code] = value_of_code(format, static_cast<int>(code));
  return values;
}

}  // namespace

int64_t encoded_bytes(Format format, int64_t count) {
  return ceil_div(count, 8 / traits(format).bits);
}

Array decode_array(Format format, const Shape& shape, const std::byte* codes) {
  const std::vector<double> values = values_by_code(format);
  const int bits = traits(format).bits;
  return generate_array(traits(format).holder, shape, [&](int64_t at) {
    return values[std::to_integer<size_t>(codes[at * bits / 8] >> (at * bits % 8)) &
                  (values.size() - 1)];
  });
}

std::string encode_array(Format format, const Array& array) {
  const std::vector<double> values = values_by_code(format);
  const int bits = traits(format).bits;
  std::string bytes(encoded_bytes(format, array.size()), '\0');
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
