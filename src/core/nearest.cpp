#include "core/nearest.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>
#include <vector>

#include "core/text.h"

namespace opdiff {
namespace {

// The distance takes quadratic time, and nobody types a longer name.
constexpr size_t longest_typed = 256;
constexpr size_t most_suggestions = 3;

// Insertions, deletions, changes and swaps of neighbours; anything over `most` may be too low.
size_t edits_between(std::string_view a, std::string_view b, size_t most) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  std::vector<size_t> two_above = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] =
          std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] != b[j - 1] ? 1 : 0)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
    if (std::ranges::min(row) > most) return most + 1;
  }
  return row.back();
}

}  // namespace

std::string did_you_mean(std::string_view typed, std::span<const std::string> names) {
  if (typed.empty() || typed.size() > longest_typed) return {};
  const std::string wanted = lowercase(typed);
  const size_t most = std::min<size_t>((wanted.size() + 1) / 3, 6);
  std::set<std::pair<size_t, std::string_view>> near;
  for (const std::string& name : names) {
    const size_t gap = std::max(name.size(), typed.size()) - std::min(name.size(), typed.size());
    const std::string lower = lowercase(name);
    const size_t edits = gap > most ? gap : edits_between(wanted, lower, most);
    // A name may have lost its scope or its ending.
    const bool is_part = wanted.size() >= 3 && lower.find(wanted) != std::string::npos;
    if (!name.empty() && (edits <= most || is_part)) near.emplace(edits, name);
  }
  std::vector<std::string_view> best;
  for (const auto& [edits, name] : near) {
    if (best.size() < most_suggestions) best.push_back(name);
  }
  return best.empty() ? "" : fmt::format(" Did you mean \"{}\"?", fmt::join(best, "\" or \""));
}

}  // namespace opdiff
