#include "api/options/recipe.h"

#include <fmt/ranges.h>

#include <charconv>

#include "core/text.h"

namespace opdiff::api {
namespace {

constexpr std::string_view range_prefix = "range:";

void add_range(const std::string& setting, Policy& policy) {
  const auto refuse = [&] {
    throw InputError("--recipe range: takes OP=LOW:HIGH, but got \"{}\"", setting);
  };
  const size_t cut = setting.rfind('=');
  if (cut == std::string::npos) refuse();
  std::vector<Interval> ranges;
  for (const std::string_view pair : words_of(std::string_view(setting).substr(cut + 1), ",")) {
    std::vector<float> ends;
    for (const std::string_view word : words_of(pair, ":")) {
      const auto [end, error] = std::from_chars(word.begin(), word.end(), ends.emplace_back());
      if (error != std::errc() || end != word.end() || !std::isfinite(ends.back())) refuse();
    }
    if (ends.size() != 2 || ends[0] > ends[1]) refuse();
    ranges.emplace_back().include({ends[0], ends[1]});
  }
  if (ranges.empty()) refuse();
  policy.fixed_ranges[setting.substr(range_prefix.size(), cut - range_prefix.size())] = ranges;
}

}  // namespace

void add_recipe(const RunOptions& options, Policy& policy) {
  const Recipe* row = options.precision ? find_recipe(name_of(*options.precision)) : nullptr;
  if (row == nullptr) {
    if (options.recipe.empty() && options.calibration.empty()) return;
    throw InputError("{} needs a recipe, such as --precision int8 or --precision fp8",
                     options.recipe.empty() ? "--calibration" : "--recipe");
  }
  policy.precision.reset();
  Recipe& recipe = policy.recipe.emplace(*row);
  for (const std::string& setting : options.recipe)
    is_range_setting(setting) ? add_range(setting, policy) : vary(recipe, setting);
  check_recipe(recipe);
  policy.follows_tensor_cores = !options.gpu_model.empty();
}

bool is_range_setting(const std::string& setting) { return setting.starts_with(range_prefix); }

std::string range_setting(const std::string& op, const std::vector<Interval>& ranges) {
  std::vector<std::string> pairs;
  for (const Interval range : ranges) pairs.push_back(fmt::format("{}:{}", range.low, range.high));
  return fmt::format("{}{}={}", range_prefix, op, fmt::join(pairs, ","));
}

}  // namespace opdiff::api
