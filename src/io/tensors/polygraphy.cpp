#include "io/tensors/polygraphy.h"

#include <array>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "io/tensors/npy.h"
#include "io/tensors/npz.h"
#include "io/unicode.h"

namespace opdiff::io {
namespace {

// Results are in the order in which the runner gave them.
using OrderedJson = nlohmann::ordered_json;

// Polygraphy's own go eight deep. Copying a value recurses.
constexpr int deepest_json = 32;

Bytes from_base64(std::string_view text, const std::string& label) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::array<int, 256> values{};
  values.fill(-1);
  for (int value = 0; const char digit : digits) values.at(digit) = value++;
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3);
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    const int value = values.at(static_cast<unsigned char>(digit));
    if (value < 0) throw InputError("cannot read {}: it is not base64", label);
    bits = bits << 6 | static_cast<uint32_t>(value);
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return own_bytes(std::move(bytes));
}

Array polygraphy_array(const OrderedJson& entry, const std::string& label, int64_t most_bytes) {
  const OrderedJson& value = entry.contains("values") ? entry["values"] : entry;
  if (value.contains("tensor")) {
    throw InputError(
        "{} is of Polygraphy's class Tensor, a pickle, which opdiff never loads; save it as a "
        "NumPy array",
        label);
  }
  const Bytes bytes = from_base64(value.at("array").get_ref<const std::string&>(), label);
  if (!is_zip(bytes)) return parse_npy(bytes, label);
  // Older versions pack each array with numpy.savez.
  const NamedArrays packed = parse_npz(bytes, label, most_bytes);
  if (packed.size() != 1) throw InputError("cannot read {}: it is not one array", label);
  return packed[0].array;
}

OrderedJson parse_shallow_json(const Bytes& bytes, const std::string& label) {
  const auto limit = [&](int depth, OrderedJson::parse_event_t, OrderedJson&) {
    if (depth > deepest_json) throw InputError("{} nests more than {} deep", label, deepest_json);
    return true;
  };
  try {
    return OrderedJson::parse(without_byte_order_mark(bytes).text(), limit);
  } catch (const OrderedJson::parse_error& error) {
    throw InputError("cannot read {}: its JSON is cut short or damaged at byte {}", label,
                     error.byte);
  }
}

}  // namespace

bool is_json(const Bytes& bytes) {
  const Bytes text = without_byte_order_mark(bytes);
  const size_t first = text.text().find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && text.text().find_first_of("[{", first) == first;
}

std::vector<PolygraphyRunner> parse_polygraphy(const Bytes& bytes, const std::string& label,
                                               int64_t most_bytes) {
  const auto sample_of = [&](const OrderedJson& arrays) {
    NamedArrays sample;
    for (const auto& [name, entry] : arrays.get_ref<const OrderedJson::object_t&>()) {
      if (name == "polygraphy_class") continue;
      const std::string what = fmt::format("\"{}\" in {}", name, label);
      sample.push_back({name, polygraphy_array(entry, what, most_bytes)});
    }
    return sample;
  };
  try {
    const OrderedJson json = parse_shallow_json(bytes, label);
    std::vector<PolygraphyRunner> runners;
    if (json.is_array()) {
      runners.emplace_back();
      for (const OrderedJson& inputs : json) runners[0].samples.push_back(sample_of(inputs));
      return runners;
    }
    // Saved to a folder, each iteration's inputs have a file of their own.
    if (!json.contains("lst") || !json["lst"].is_array()) return {{"", {sample_of(json)}}};
    for (const OrderedJson& runner : json.at("lst")) {
      runners.push_back({runner.at(0).get<std::string>()});
      for (const OrderedJson& results : runner.at(1))
        runners.back().samples.push_back(sample_of(results.at("outputs")));
    }
    return runners;
  } catch (const OrderedJson::exception&) {
    throw InputError("{} is JSON, but not what Polygraphy's --save-inputs or --save-outputs writes",
                     label);
  }
}

}  // namespace opdiff::io
