#include "api/options/policy.h"

#include <algorithm>
#include <cstdlib>

#include "api/options/recipe.h"
#include "policy/precision_choice.h"

namespace opdiff::api {

Policy policy_of(const RunOptions& options) {
  Policy policy{.accumulator = options.accumulator.value_or(Format::fp32),
                .keep_fp32 = options.keep_fp32,
                .kind = options.policy.value_or(PolicyKind::all),
                .kernels = options.kernels};
  // Whoever asks for mixed precision and names no precision means the usual one.
  const Precision usual = policy.kind == PolicyKind::all ? Precision::graph : Precision::fp16;
  policy.precision = format_named(name_of(options.precision.value_or(usual)));
  add_recipe(options, policy);
  if (!is_tensorflows(policy.kind)) return policy;
  policy.lists = AmpLists([&](const char* name) -> const char* {
    const std::string start = std::string(name) + '=';
    if (const char* value = std::getenv(name)) return value;
    for (const std::string& setting : options.amp_variables) {
      if (setting.starts_with(start)) return setting.c_str() + start.size();
    }
    return nullptr;
  });
  return policy;
}

std::vector<fact::Note> policy_notes(const Policy& policy, const Graph& graph) {
  if (policy.kind == PolicyKind::all) return {};
  if (!policy.precision) {
    return {fact::IdlePolicy{policy.kind}};
  }
  if (is_tensorflows(policy.kind) && std::ranges::any_of(graph.nodes, is_amp_cast)) {
    return {fact::AlreadyRewritten()};
  }
  if (policy.lists.changes().empty()) return {};
  return {fact::ChangedAmpLists{policy.lists.changes()}};
}

}  // namespace opdiff::api
