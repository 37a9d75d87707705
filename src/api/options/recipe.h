#pragma once

#include "opdiff/options.h"
#include "policy/plan.h"

namespace opdiff::api {

// Gives the policy the recipe that the options ask for, if any. Throws InputError.
void add_recipe(const RunOptions& options, Policy& policy);

// Such a setting fixes the range of one product's activations: "range:OP=LOW:HIGH".
bool is_range_setting(const std::string& setting);
std::string range_setting(const std::string& op, const std::vector<Interval>& ranges);

}  // namespace opdiff::api
