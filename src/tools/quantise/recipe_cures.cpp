#include "tools/quantise/recipe_cures.h"

namespace opdiff {
namespace {

using enum TriedCure::Kind;

std::vector<RecipeTrial> variations_of(const Policy& policy, const Recipe& recipe) {
  std::vector<RecipeTrial> found;
  const auto add = [&](TriedCure::Kind kind, const char* setting) {
    found.push_back({kind, {.recipe_settings = {setting}}});
  };
  const auto any = [&](auto is_such) {
    return (recipe.activations && is_such(*recipe.activations)) ||
           (recipe.weights && is_such(*recipe.weights));
  };
  if (recipe.sums != Sums::wide) add(wider_sums, "sums=wide");
  if (any([](const Scheme& x) { return !x.saturates; })) add(finer_scale, "overflow=saturate");
  if (recipe.can_be_calibrated() && !policy.fixed_ranges.empty()) add(finer_scale, "dynamic");
  if (any([](const Scheme& x) { return x.scale == ScaleKind::floor; }))
    add(finer_scale, "scale=even");
  if (any([](const Scheme& x) { return x.is_per_tensor(); })) {
    add(finer_scale, "group=row");
  } else if (any([](const Scheme& x) { return x.length == Scheme::all || x.length > 32; })) {
    add(finer_scale, "group=32");
  }
  if (recipe.activations && recipe.weights) add(other_format, "weights-only");
  return found;
}

Policy policy_with(Policy policy, const OptionChange& change) {
  Recipe recipe =
      change.recipe.empty() ? policy.recipe.value_or(Recipe()) : *find_recipe(change.recipe);
  for (const std::string& setting : change.recipe_settings) vary(recipe, setting);
  policy.recipe = recipe;
  return policy;
}

}  // namespace

std::vector<RecipeTrial> try_other_recipes(QuantisedTrials& trials, const Policy& policy,
                                           bool is_stand_in, std::optional<double> tolerance) {
  const Recipe recipe = policy.recipe.value_or(Recipe());
  std::vector<RecipeTrial> tried = variations_of(policy, recipe);
  if (is_stand_in) {
    tried.insert(tried.begin(), {finer_scale});
    for (RecipeTrial& trial : tried) trial.change.recipe = recipe.name;
  }
  const bool has_four_bits = traits(recipe.element()).bits == 4;
  for (const char* other :
       {has_four_bits ? "nvfp4" : "fp8-row", has_four_bits ? "fp8-row" : "mxfp8"}) {
    if (*find_recipe(other) != recipe) tried.push_back({other_format, {.recipe = other}});
  }

  std::vector<Plan> plans;
  std::vector<double> limits;
  for (const RecipeTrial& trial : tried) {
    const Policy changed = policy_with(policy, trial.change);
    plans.push_back(make_plan(*trials.context().program, changed));
    limits.push_back(tolerance.value_or(changed.recipe.value_or(recipe).tolerance()));
  }
  const std::vector<TrialDrift> drifts = trials.measure(plans);
  for (size_t at = 0; at < tried.size(); ++at) {
    tried[at].drift = drifts[at].worst;
    tried[at].works = drifts[at].is_within(limits[at]);
  }
  return tried;
}

}  // namespace opdiff
