#pragma once

// Protobuf's wire format, for readers that must not copy what they walk over.

#include <cstdint>
#include <string>
#include <string_view>

namespace opdiff::io {

struct WireField {
  uint64_t number;
  bool is_delimited;
  std::string_view payload;  // of a delimited field
};

// Each removes what it gives from the front of `text`, or throws InputError.
std::string_view take_bytes(std::string_view& text, uint64_t count);
uint64_t take_varint(std::string_view& text);
WireField take_field(std::string_view& text);

void put_delimited(std::string& out, uint64_t number, std::string_view payload);

}  // namespace opdiff::io
