#include "cli/inspect.h"

#include "cli/load.h"
#include "cli/model.h"
#include "cli/policy.h"
#include "cli/report_sink.h"
#include "reference/host/machine_info.h"
#include "tools/inspect/inspect.h"

namespace opdiff::cli {

ExitCode inspect_command(const InspectOptions& options, const Console& console) {
  protect_sources(options.json, sources_of(options.graph));
  const ReportSink sink(console, options.json);
  const Policy policy = policy_of(options.plan);
  const Model model = load_model(options.graph.model, options.graph.checkpoint);
  const Sample sample =
      find_samples(model.graph, options.graph.inputs, {}, host::machine_memory())[0];
  const PreparedSample loaded = cut_program(model.graph, options.graph, sample);
  Inspection inspection = inspect(loaded.program, policy, options.why);
  inspection.model = options.graph.model;
  inspection.notes = model.graph.notes;
  for (const fact::Note& note : policy_notes(policy, model.graph)) inspection.notes.push_back(note);
  sink.write(inspection);
  return success;
}

}  // namespace opdiff::cli
