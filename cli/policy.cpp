#include "cli/policy.h"

#include <algorithm>
#include <cstdlib>

#include "policy/precision_choice.h"

namespace opdiff::cli {

Policy policy_of(const PlanOptions& options) {
  Policy policy{format_named(options.precision),
                format_named(options.accumulate).value_or(Format::fp32), options.keep_fp32};
  for (const PolicyKind kind :
       {PolicyKind::tf_amp, PolicyKind::tf_amp_2_22, PolicyKind::torch_amp}) {
    if (name_of(kind) == options.policy) policy.kind = kind;
  }
  // Whoever asks for mixed precision and names no precision means the usual one.
  if (policy.kind != PolicyKind::all && options.precision.empty()) policy.precision = Format::fp16;
  if (!is_tensorflows(policy.kind)) return policy;
  policy.lists = AmpLists([&](const char* name) -> const char* {
    const std::string start = std::string(name) + '=';
    if (const char* value = std::getenv(name)) return value;
    for (const std::string& setting : options.environment) {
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

}  // namespace opdiff::cli
