#include "number/format.h"
#include <algorithm>
#include <utility>

namespace opdiff {

// So that formats compare by `<`.
static_assert(std::ranges::is_sorted(format_table, {}, [](const FormatTraits& x) {
  return std::pair(x.fraction_bits, x.largest);
}));
static_assert(format_table.size() == static_cast<size_t>(Format::fp64) + 1);

std::string_view name_of(Format format) { return traits(format).name; }

std::optional<Format> format_named(std::string_view name) {
  const auto* row = std::ranges::find(format_table, name, &FormatTraits::name);
  if (row == format_table.end()) return std::nullopt;
  return static_cast<Format>(row - format_table.begin());
}

Format format_of(DType float_type) {
  switch (float_type) {
    case DType::f16: return Format::fp16;
    case DType::bf16: return Format::bf16;
    case DType::f32: return Format::fp32;
    default: return Format::fp64;
  }
}

bool contains(Format outer, Format inner) {
  const FormatTraits& wide = traits(outer);
  const FormatTraits& narrow = traits(inner);
  return wide.fraction_bits >= narrow.fraction_bits && wide.bias >= narrow.bias &&
         wide.largest >= narrow.largest && wide.specials >= narrow.specials;
}

}  // namespace opdiff
