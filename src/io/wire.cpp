#include "io/wire.h"

#include "core/error.h"

namespace opdiff::io {
namespace {

enum WireType : uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

void put_varint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

}  // namespace

std::string_view take_bytes(std::string_view& text, uint64_t count) {
  if (count > text.size()) {
    throw InputError("it is cut short or damaged: a field needs {} bytes, and {} are left", count,
                     text.size());
  }
  const std::string_view taken = text.substr(0, count);
  text.remove_prefix(count);
  return taken;
}

uint64_t take_varint(std::string_view& text) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(take_bytes(text, 1)[0]);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  throw InputError("it is damaged, or no ONNX or TensorFlow file");
}

WireField take_field(std::string_view& text) {
  const uint64_t tag = take_varint(text);
  WireField field{tag >> 3, (tag & 7) == delimited};
  switch (tag & 7) {
    case varint: take_varint(text); break;
    case fixed64: take_bytes(text, 8); break;
    case delimited: field.payload = take_bytes(text, take_varint(text)); break;
    case fixed32: take_bytes(text, 4); break;
    default: throw InputError("it is damaged, or no ONNX or TensorFlow file");
  }
  return field;
}

void put_delimited(std::string& out, uint64_t number, std::string_view payload) {
  put_varint(out, number << 3 | delimited);
  put_varint(out, payload.size());
  out += payload;
}

}  // namespace opdiff::io
