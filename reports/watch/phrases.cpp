#include "reports/watch/phrases.h"

#include <fmt/format.h>

#include "number/format.h"

namespace opdiff::watch {

std::string_view short_name(DType type) {
  return is_float(type) ? name_of(format_of(type)) : name_of(type);
}

std::string place_of(const std::optional<Line>& line) {
  return line ? fmt::format("{}:{}", line->short_file, line->number) : "an unknown line";
}

std::string op_at(const Site& site) {
  return fmt::format("{} at {}", site.type, place_of(site.source));
}

std::string fault_of(const Suspect& suspect, bool names_the_rank) {
  constexpr std::array faults{"overflow in",
                              "underflow in",
                              "rounding in",
                              "invalid result of",
                              "uninitialised memory from",
                              "stale copy read by",
                              "cancellation after",
                              "wrong result of",
                              "wrong layout from",
                              "wrong gradient from"};
  const std::string fault =
      suspect.event == Event::outside_data
          ? "NaN in the data at " + place_of(suspect.site.source)
          : fmt::format("{} {}", faults.at(static_cast<size_t>(suspect.cause)),
                        op_at(suspect.site));
  return fmt::format("{}, step {}, {}{}", fault, suspect.site.step, name_of(suspect.site.phase),
                     names_the_rank ? fmt::format(", rank {}", suspect.rank) : "");
}

std::string non_finite_counts(int64_t nan, int64_t inf) {
  if (nan > 0 && inf > 0) return fmt::format("{} NaN and {} inf", nan, inf);
  if (nan > 0) return fmt::format("{} NaN", nan);
  return inf > 0 ? fmt::format("{} inf", inf) : "";
}

}  // namespace opdiff::watch
