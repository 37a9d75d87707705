#include "number/recipe.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "core/error.h"
#include "core/text.h"

namespace opdiff {
namespace {

constexpr Scheme mxfp8_scheme{Format::e4m3fn, 1, 32, ScaleKind::up};
constexpr Scheme mxfp4_scheme{Format::e2m1, 1, 32, ScaleKind::floor};
constexpr Scheme nvfp4_scheme{Format::e2m1, 1, 16, ScaleKind::two_level};

// name, activations, weights
constexpr std::array<Recipe, 8> recipe_table{{
    {"fp8", Scheme{Format::e4m3fn}, Scheme{Format::e4m3fn}},
    {"fp8-row", Scheme{Format::e4m3fn, 1}, Scheme{Format::e4m3fn, 1}},
    {"fp8-block", Scheme{Format::e4m3fn, 1, 128, ScaleKind::exact, 1e-4},
     Scheme{Format::e4m3fn, 128, 128, ScaleKind::exact, 1e-4}},
    {"mxfp8", mxfp8_scheme, mxfp8_scheme},
    {"int8", Scheme{Format::uint8}, Scheme{Format::int8, 1}},
    {"mxfp4", mxfp4_scheme, mxfp4_scheme},
    {"nvfp4", nvfp4_scheme, nvfp4_scheme},
    {"int4", std::nullopt, Scheme{Format::uint4, 1, 128}},
}};

// The place of a setting's value among the words that it takes.
size_t place_among(std::string_view words, std::string_view key, std::string_view value) {
  const std::vector<std::string_view> choices = words_of(words);
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end())
    throw InputError("--recipe {} takes {}, but got \"{}\"", key, fmt::join(choices, "|"), value);
  return found - choices.begin();
}

Format element_named(std::string_view name) {
  using enum Format;
  constexpr std::array elements{e4m3fn, e4m3fn, e5m2,  e4m3fnuz, e5m2fnuz,
                                e2m1,   int8,   uint8, int4,     uint4};
  return elements.at(place_among("e4m3 e4m3fn e5m2 e4m3fnuz e5m2fnuz e2m1 int8 uint8 int4 uint4",
                                 "element", name));
}

void set_group(Scheme& scheme, std::string_view text) {
  const auto size_in = [&](std::string_view digits) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), size);
    if (error != std::errc() || end != digits.end() || size < 1 || size > INT32_MAX)
      throw InputError("--recipe group takes tensor, row, N or ROWSxN, but got \"{}\"", text);
    return size;
  };
  const size_t cut = text.find('x');
  const bool is_block = cut != std::string_view::npos;
  scheme.rows = text == "tensor" ? Scheme::all : 1;
  scheme.length = Scheme::all;
  if (text == "tensor" || text == "row") return;
  if (is_block) scheme.rows = size_in(text.substr(0, cut));
  scheme.length = size_in(is_block ? text.substr(cut + 1) : text);
}

void vary_scheme(Scheme& scheme, std::string_view key, std::string_view value) {
  if (key == "element") scheme.element = element_named(value);
  if (key == "group") set_group(scheme, value);
  if (key == "overflow") scheme.saturates = place_among("saturate nan", key, value) == 0;
  if (key == "scale") {
    scheme.scale =
        static_cast<ScaleKind>(place_among("exact floor up ceil even two-level", key, value));
  }
}

// An operand that was not quantised starts with one scale for the tensor.
void vary_operand(std::optional<Scheme>& scheme, std::string_view operand, std::string_view key,
                  std::string_view value) {
  if (!scheme && key == "element") scheme = {element_named(value)};
  if (!scheme) {
    throw InputError("--recipe {0}.{1}: the {0} are not quantised; give {0}.element first", operand,
                     key);
  }
  vary_scheme(*scheme, key, value);
}

}  // namespace

double tolerance_of_element(Format element) { return traits(element).bits <= 4 ? 0.4 : 0.2; }

double Recipe::tolerance() const {
  return std::max(tolerance_of_element(element()),
                  activations ? tolerance_of_element(activations->element) : 0);
}

Format Recipe::element() const {
  return weights.value_or(activations.value_or(Scheme{Format::fp32})).element;
}

std::span<const Recipe> recipes() { return recipe_table; }

const Recipe* find_recipe(std::string_view name) {
  const auto* found = std::ranges::find(recipe_table, name, &Recipe::name);
  return found == recipe_table.end() ? nullptr : found;
}

void vary(Recipe& recipe, std::string_view setting) {
  const size_t cut = std::min(setting.find('='), setting.size());
  const std::string_view path = setting.substr(0, cut);
  const std::string_view value = setting.substr(std::min(cut + 1, setting.size()));
  const size_t dot = path.find('.');
  const std::string_view operand = path.substr(0, dot == std::string_view::npos ? 0 : dot);
  const std::string_view key = path.substr(dot + 1);
  const bool is_of_scheme = is_among("element group scale overflow", key);
  if (setting == "weights-only") {
    recipe.activations.reset();
  } else if (setting == "activations-only") {
    recipe.weights.reset();
  } else if (setting == "dynamic") {
    recipe.takes_calibration = false;
  } else if (path == "sums") {
    recipe.sums = static_cast<Sums>(place_among("wide fast int16-pairs", key, value));
  } else if (is_of_scheme && operand.empty()) {
    if (recipe.activations) vary_scheme(*recipe.activations, key, value);
    if (recipe.weights) vary_scheme(*recipe.weights, key, value);
  } else if (is_of_scheme && is_among("activations weights", operand)) {
    vary_operand(operand == "weights" ? recipe.weights : recipe.activations, operand, key, value);
  } else {
    throw InputError(
        "--recipe takes [weights.|activations.]element=, group=, scale= or overflow=; or sums=, "
        "weights-only, activations-only, dynamic or range:OP=LO:HI; but got \"{}\"",
        setting);
  }
}

void check_recipe(const Recipe& recipe) {
  if (!recipe.activations && !recipe.weights)
    throw InputError("--recipe leaves neither the weights nor the activations quantised");
  for (const std::optional<Scheme>& scheme : {recipe.activations, recipe.weights}) {
    if (!scheme) continue;
    const FormatTraits& element = traits(scheme->element);
    if (!scheme->saturates && !element.has_nan())
      throw InputError("--recipe overflow=nan: {} has no NaN, and always saturates", element.name);
    if (scheme->has_zero_point() && scheme->scale != ScaleKind::exact)
      throw InputError("--recipe: {} has a zero point, and takes only scale=exact", element.name);
  }
  const auto has = [](const std::optional<Scheme>& scheme, Format element) {
    return scheme && scheme->element == element;
  };
  if (recipe.sums == Sums::int16_pairs &&
      !(has(recipe.activations, Format::uint8) && has(recipe.weights, Format::int8)))
    throw InputError("--recipe sums=int16-pairs needs uint8 activations and int8 weights");
}

}  // namespace opdiff
