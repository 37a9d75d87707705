#include "io/tensors/safetensors.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "io/tensors/npy.h"
#include "tensor/encoding.h"

namespace opdiff::io {
namespace {

constexpr size_t length_bytes = 8;

uint64_t header_length(const Bytes& bytes) {
  uint64_t length = 0;
  std::memcpy(&length, bytes.data.get(), length_bytes);
  return length;
}

// The library would cut a fraction, and wrap a number that is negative or too large.
Ints counts(const nlohmann::json& entry, const char* key) {
  const auto is_count = [](const nlohmann::json& x) {
    return x.is_number_unsigned() && x.get<uint64_t>() <= INT64_MAX;
  };
  const nlohmann::json& list = entry.at(key);
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_count))
    throw InputError("its \"{}\" is no list of whole numbers from 0 to 2^63", key);
  return list.get<Ints>();
}

Encoding encoding_of(std::string_view type) {
  constexpr std::array<std::pair<std::string_view, Format>, 6> small_floats{
      {{"F8_E4M3", Format::e4m3fn},
       {"F8_E4M3FNUZ", Format::e4m3fnuz},
       {"F8_E5M2", Format::e5m2},
       {"F8_E5M2FNUZ", Format::e5m2fnuz},
       {"F8_E8M0", Format::e8m0},
       {"F4", Format::e2m1}}};
  for (const auto& [name, format] : small_floats) {
    if (name == type) return format;
  }
  return std::nullopt;
}

Array safetensor(const nlohmann::json& entry, const Bytes& data) {
  // In the order of DType.
  constexpr std::array<std::string_view, 13> types{
      "BOOL", "I8", "U8", "I16", "U16", "I32", "U32", "I64", "U64", "F16", "BF16", "F32", "F64"};
  const auto type = entry.at("dtype").get<std::string>();
  const auto* found = std::ranges::find(types, type);
  const Encoding encoding = encoding_of(type);
  if (found == types.end() && !encoding) throw NoNumbers("opdiff cannot hold its type, {}", type);
  const auto dtype = encoding ? DType::u8 : static_cast<DType>(found - types.begin());
  const Shape shape = counts(entry, "shape");
  const Ints offsets = counts(entry, "data_offsets");
  if (offsets.size() != 2) throw InputError("its \"data_offsets\" are not two");
  const auto begin = static_cast<uint64_t>(offsets[0]);
  const auto end = static_cast<uint64_t>(offsets[1]);
  if (begin > end || end > data.size) throw InputError("the file is cut short");
  const int64_t unpacked = checked_bytes(shape, dtype);
  const auto expected =
      static_cast<uint64_t>(encoding ? encoded_bytes(*encoding, unpacked) : unpacked);
  if (end - begin != expected) {
    throw InputError("{} {} takes {} bytes, but it has {}", encoding ? type : name_of(dtype),
                     to_string(shape), expected, end - begin);
  }
  if (encoding) return decode_array(*encoding, shape, data.from(begin).get());
  return adopt_array(dtype, shape, data.from(begin));
}

}  // namespace

bool is_safetensors(const Bytes& bytes) {
  return bytes.size > length_bytes && bytes.text()[length_bytes] == '{' &&
         header_length(bytes) <= UINT32_MAX;
}

NamedArrays parse_safetensors(const Bytes& bytes, const std::string& label) {
  const uint64_t length = header_length(bytes);
  const auto header =
      nlohmann::json::parse(bytes.text().substr(length_bytes, length), nullptr, false);
  if (length > bytes.size - length_bytes || !header.is_object())
    throw InputError("cannot read {}: its safetensors header is cut short or damaged", label);
  const Bytes data{bytes.from(length_bytes + length), bytes.size - length_bytes - length};
  NamedArrays arrays;
  for (const auto& [name, entry] : header.items()) {
    try {
      if (name != "__metadata__") arrays.push_back({name, safetensor(entry, data)});
    } catch (const nlohmann::json::exception&) {
      throw InputError("cannot read \"{}\" in {}: its entry in the header is damaged", name, label);
    } catch (const NoNumbers& error) {
      arrays.push_back(unusable_entry(
          name, fmt::format("cannot read \"{}\" in {}: {}", name, label, error.what())));
    } catch (const InputError& error) {
      throw InputError("cannot read \"{}\" in {}: {}", name, label, error.what());
    }
  }
  return arrays;
}

}  // namespace opdiff::io
