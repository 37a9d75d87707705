#include "api/tracing.h"

namespace opdiff::api {
namespace {

// The results of the ops that a pattern matches, or the tensor that it names.
std::vector<bool> values_asked_for(const Graph& graph, const std::vector<std::string>& patterns) {
  std::vector<bool> values(graph.values.size(), std::ranges::count(patterns, "all") > 0);
  std::vector<std::string> globs;
  for (const std::string& pattern : patterns) {
    if (pattern == "all" || pattern == "none" || pattern == "culprit") continue;
    const std::optional<ValueId> id = graph.find_loosely(pattern);
    if (id) values[*id] = true;
    if (!id) globs.push_back(pattern);
  }
  const std::vector<bool> nodes = matched_by(graph, globs, "--trace-tensors");
  for (size_t id = 0; id < values.size(); ++id) {
    const NodeId producer = graph.values[id].producer;
    if (producer != no_node && nodes[producer]) values[id] = true;
  }
  return values;
}

}  // namespace

void trace_sample(trace::Writer& writer, const std::vector<std::string>& patterns,
                  const std::string& name, const PreparedSample& prepared, Taps& taps) {
  const Program& program = prepared.program;
  std::vector<bool> kept = values_asked_for(program.graph(), patterns);
  writer.begin_sample(name, program);
  // A recording is judged again on what is kept of it, and so needs these whatever was asked for.
  if (patterns.empty() || std::ranges::count(patterns, "culprit") > 0 || prepared.recording) {
    for (const ValueId id : program.outputs()) kept[id] = true;
    taps.culprit_tensors = std::bind_front(&trace::Writer::keep, &writer);
  }
  if (prepared.recording) {
    Program adopting = program;
    adopt_what_cannot_run(adopting, *prepared.recording);
    for (const auto& [id, array] : *prepared.recording) {
      if (kept[id] || adopting.feeds().contains(id)) writer.keep({.id = id, .target = array});
    }
  }
  taps.every_result = [&writer, kept](const Observation& seen) {
    writer.digest(seen);
    if (kept[seen.id]) writer.keep(seen);
  };
}

}  // namespace opdiff::api
