#include "import/aten/op_table.h"

#include <algorithm>
#include <map>

#include "core/text.h"

namespace opdiff::aten {
namespace {

// The tape has each result's type and shape, and these say no more.
constexpr std::string_view implied_by_results =
    "device dtype half_to_float input_dtype keepdim layout memory_format non_blocking out_dtype "
    "pin_memory size";

std::multimap<std::string_view, Row> all_rows() {
  std::multimap<std::string_view, Row> rows;
  for (const auto family :
       {elementwise_rows, activation_rows, reduction_rows, ranking_rows, movement_rows,
        product_rows, normalization_rows, attention_rows, loss_rows}) {
    for (const Row& row : family()) {
      for (const std::string_view op : words_of(row.ops)) rows.emplace(op, row);
    }
  }
  return rows;
}

}  // namespace

const Row* find_row(std::string_view op, std::span<const std::string> arguments) {
  static const std::multimap<std::string_view, Row> rows = all_rows();
  const auto [first, last] = rows.equal_range(op);
  for (auto entry = first; entry != last; ++entry) {
    const std::vector<std::string_view> known = words_of(entry->second.arguments, " -=");
    const auto is_known = [&](const std::string& name) {
      return std::ranges::count(known, name) > 0 || is_among(implied_by_results, name);
    };
    if (std::ranges::all_of(arguments, is_known)) return &entry->second;
  }
  return nullptr;
}

}  // namespace opdiff::aten
