#include "tools/inspect/inspect.h"

#include "api/destinations.h"
#include "api/devices.h"
#include "api/inputs/prepared_sample.h"
#include "api/model.h"
#include "api/options/policy.h"
#include "opdiff/session.h"

namespace opdiff {

Inspection inspect(const Model& model, const RunOptions& options,
                   const std::vector<std::string>& why, const Resources& resources) {
  api::Destinations destinations = api::destinations_of(model, options);
  const Policy policy = api::policy_of(options);
  const Graph& graph = model.contents().imported().graph;
  const std::vector<api::Sample> samples =
      api::find_samples(graph, options.inputs, {}, api::most_bytes_in(resources));
  destinations.spare(samples);
  Inspection inspection =
      inspect(api::cut_program(graph, options, samples[0]).program, policy, why);
  inspection.model = model.name();
  inspection.notes = graph.notes;
  for (const fact::Note& note : api::policy_notes(policy, graph)) inspection.notes.push_back(note);
  return inspection;
}

}  // namespace opdiff
