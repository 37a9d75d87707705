#include "reports/sentences/commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>

#include "core/text.h"
#include "number/recipe.h"

namespace opdiff::reports {

std::vector<std::string> flags_for(const OptionChange& change) {
  std::vector<std::string> flags;
  const auto add = [&](const char* flag, std::string_view value) {
    flags.insert(flags.end(), {flag, std::string(value)});
  };
  if (change.precision) add("--precision", name_of(*change.precision));
  if (!change.recipe.empty()) add("--precision", change.recipe);
  for (const std::string& setting : change.recipe_settings) add("--recipe", setting);
  if (change.accumulator) add("--accumulate", name_of(*change.accumulator));
  if (change.loss_scale) add("--loss-scale", fmt::format("{}", *change.loss_scale));
  for (const std::string& pattern : change.keep_fp32) add("--keep-fp32", pattern);
  for (const auto& [output, input] : change.output_masks)
    add("--output-mask", fmt::format("{}={}", output, input));
  return flags;
}

OptionChange change_in(const std::vector<std::string>& flags) {
  OptionChange change;
  for (size_t at = 0; at + 1 < flags.size(); at += 2) {
    const std::string& flag = flags[at];
    const std::string& value = flags[at + 1];
    if (flag == "--precision" && find_recipe(value) != nullptr) change.recipe = value;
    if (flag == "--precision" && change.recipe.empty()) change.precision = format_named(value);
    if (flag == "--recipe") change.recipe_settings.push_back(value);
    if (flag == "--accumulate") change.accumulator = format_named(value);
    if (flag == "--loss-scale") change.loss_scale = std::strtod(value.c_str(), nullptr);
    if (flag == "--keep-fp32") change.keep_fp32.push_back(value);
    const size_t cut = value.find('=');
    if (flag == "--output-mask")
      change.output_masks.emplace_back(value.substr(0, cut), value.substr(cut + 1));
  }
  return change;
}

std::string keywords_for(const OptionChange& change) {
  std::vector<std::string> keywords;
  if (change.precision)
    keywords.push_back(fmt::format("precision=\"{}\"", name_of(*change.precision)));
  if (!change.recipe.empty()) keywords.push_back("precision=" + python_string(change.recipe));
  for (const std::string& setting : change.recipe_settings)
    keywords.push_back("recipe=" + python_string(setting));
  if (change.accumulator)
    keywords.push_back(fmt::format("accumulate=\"{}\"", name_of(*change.accumulator)));
  if (change.loss_scale) keywords.push_back(fmt::format("loss_scale={}", *change.loss_scale));
  std::vector<std::string> kept;
  for (const std::string& pattern : change.keep_fp32) kept.push_back(python_string(pattern));
  if (!kept.empty()) keywords.push_back(fmt::format("keep_fp32=[{}]", fmt::join(kept, ", ")));
  std::vector<std::string> masks;
  for (const auto& [output, input] : change.output_masks)
    masks.push_back(python_string(output) + ": " + python_string(input));
  if (!masks.empty()) keywords.push_back(fmt::format("output_mask={{{}}}", fmt::join(masks, ", ")));
  return fmt::format("{}", fmt::join(keywords, ", "));
}

std::string with_backslashes(std::string_view text, std::string_view specials) {
  std::string result;
  for (const char c : text) {
    if (specials.find(c) != std::string_view::npos) result += '\\';
    result += c;
  }
  return result;
}

// Python reads \xNN as a character, so a name whose bytes are not printable goes as bytes.
std::string python_string(const std::string& name) {
  const std::string quoted = with_backslashes(name, "\\\"");
  if (printable(quoted) == quoted) return '"' + quoted + '"';
  std::string bytes;
  for (const unsigned char c : quoted)
    bytes +=
        c >= 0x20 && c < 0x7f ? std::string(1, static_cast<char>(c)) : fmt::format("\\x{:02x}", c);
  return fmt::format("b\"{}\".decode()", bytes);
}

}  // namespace opdiff::reports
