#include "api/run_notes.h"

#include "api/options/policy.h"

namespace opdiff::api {

void add_run_notes(const Policy& policy, const PreparedSample& prepared, RunReport& report) {
  std::vector<fact::Note>& notes = report.notes;
  const Graph& graph = prepared.program.graph();
  const Generated& generated = prepared.generated;
  notes.insert(notes.end(), graph.notes.begin(), graph.notes.end());
  notes.insert(notes.end(), prepared.notes.begin(), prepared.notes.end());
  if (!generated.inputs.inputs.empty()) notes.emplace_back(generated.inputs);
  if (!generated.initialised.empty())
    notes.emplace_back(fact::InitialisedVariables{generated.initialised});
  for (const fact::Note& note : policy_notes(policy, graph)) notes.push_back(note);
  const bool halved =
      policy.kind == PolicyKind::all && policy.precision.value_or(Format::fp32) < Format::tf32;
  if (halved && !prepared.recording && !graph.is_converted && report.culprit &&
      is_of_precision(report.culprit->cause))
    notes.emplace_back(fact::HarshPolicy{graph.framework});
}

}  // namespace opdiff::api
