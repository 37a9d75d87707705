// Two implementations of one model, both in FP64.

#include "api/run.h"
#include "compare/sample_series.h"
#include "core/text.h"
#include "exec/feeds.h"
#include "locate/departure.h"
#include "opdiff/session.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace api {
namespace {

ValueIds inputs_to_feed(const Graph& graph) {
  ValueIds ids = graph.main.inputs;
  std::erase_if(
      ids, [&](ValueId id) { return graph.values[id].constant || graph.values[id].is_variable; });
  return ids;
}

// The original's value for each of the model's: by name if it has all those names.
ValueIds matched(const Graph& model, const ValueIds& ours, const Graph& original,
                 const ValueIds& theirs, std::string_view what) {
  ValueIds found;
  for (const ValueId id : ours) {
    const std::optional<ValueId> namesake = original.find_loosely(model.values[id].name);
    if (namesake && std::ranges::count(theirs, *namesake) > 0) found.push_back(*namesake);
  }
  if (found.size() == ours.size()) return found;
  if (ours.size() == theirs.size()) return theirs;
  const auto names = [](const Graph& graph, const ValueIds& ids) {
    std::vector<std::string> all;
    for (const ValueId id : ids) all.push_back(graph.values[id].name);
    return listed(all, 4);
  };
  throw InputError(
      "the model's {} are {}, and the original's are {}; they must have the same names, or be as "
      "many",
      what, names(model, ours), names(original, theirs));
}

Program original_beside(const Program& program, const Graph& original) {
  const Graph& graph = program.graph();
  const ValueIds inputs = inputs_to_feed(graph);
  const ValueIds theirs = matched(graph, inputs, original, inputs_to_feed(original), "inputs");
  Feeds feeds;
  for (size_t at = 0; at < inputs.size(); ++at) {
    const Array* given = program.given(inputs[at]);
    if (given == nullptr) continue;
    const Value& value = original.values[theirs[at]];
    require_shape(value, given->shape, fmt::format("the original's input \"{}\"", value.name));
    feeds[theirs[at]] = is_float(value.dtype) ? *given : convert_array(*given, value.dtype);
  }
  return {original, matched(graph, program.outputs(), original, original.main.outputs, "outputs"),
          std::move(feeds)};
}

void list_ops(const Program& program, const ValuePairs& paired, RunReport& report) {
  const Graph& graph = program.graph();
  for (const NodeId id : program.nodes()) {
    const Node& node = graph.nodes[id];
    if (node.implied) continue;
    OpReport& op = report.ops.emplace_back(OpReport{node.op_name(), Format::fp64});
    for (ValueId input : reads_of(graph, node)) {
      while (graph.is_view(input)) input = graph.nodes[graph.values[input].producer].inputs.back();
      if (!graph.values[input].constant) op.inputs.push_back(graph.values[input].name);
    }
    for (const ValueId output : node.outputs) {
      if (!paired.model.of_results.contains(output)) continue;
      const Fingerprint& print = paired.model.of_results.at(output);
      TensorReport& tensor = op.outputs.emplace_back(TensorReport{
          graph.values[output].name, paired.model.shapes.at(output), {}, print.values});
      if (!paired.pairs.contains(output)) continue;
      const Fingerprint& theirs = paired.original.of_results.at(paired.pairs.at(output));
      tensor.reference = theirs.values;
      tensor.drift = distance_between(print, theirs);
      tensor.is_paired = true;
      ++report.conversion.value().paired;
    }
  }
}

bool has_unsupported_ops(const Program& program, RunReport& report) {
  for (const NodeId id : program.nodes()) {
    const Node& node = program.graph().nodes[id];
    if (!node.unsupported.empty())
      add_unsupported(report.unsupported, node.op_name(), node.unsupported);
  }
  for (const Unsupported& kind : report.unsupported)
    report.not_judged.push_back({kind.ops, {fact::Omission::Reason::unsupported}});
  if (!report.unsupported.empty())
    report.obstacle = fact::UnsupportedOps{std::ssize(report.unsupported)};
  return !report.unsupported.empty();
}

RunReport compare_sample(Run& run, const Sample& sample, const Model& original) {
  const Program program = run.prepare(sample).program;
  const Program theirs = original_beside(program, original.contents().imported().graph);
  RunReport report{.conversion = Conversion{original.name()}};
  if (has_unsupported_ops(program, report) || has_unsupported_ops(theirs, report)) return report;
  const Plan plan(program.graph().nodes.size());
  const RunContext context = context_of(program, plan, run.backends(), run.settings());
  const ValuePairs paired = pair_by_value(context, theirs, Format::fp32);
  list_ops(program, paired, report);
  ValueIds wrong;
  for (size_t at = 0; at < program.outputs().size(); ++at) {
    const std::string& name = program.graph().values[program.outputs()[at]].name;
    const std::optional<Array>& got = paired.model.outputs[at];
    const std::optional<Array>& expected = paired.original.outputs[at];
    if (!got || !expected) throw UnsupportedError("opdiff cannot compare the output \"{}\"", name);
    const Comparison both =
        compare(*context.threads, *expected, convert_array(*got, expected->dtype), Masks::exempt);
    report.outputs.push_back({{name, got->shape, both.reference, both.target, both.drift},
                              run.options().tolerance.value_or(paired.tolerances[at])});
    if (!(both.drift <= report.outputs.back().tolerance)) wrong.push_back(program.outputs()[at]);
  }
  report.verdict = wrong.empty() ? Verdict::agree : Verdict::diverged;
  if (wrong.empty()) return report;
  Culprit& culprit =
      report.culprit.emplace(locate_departure(context, theirs.graph(), paired, wrong).culprit);
  const auto place =
      std::ranges::find(report.ops, culprit.op.name, [](const OpReport& op) { return op.op.name; });
  culprit.place = place == report.ops.end() ? 0 : place - report.ops.begin() + 1;
  report.cure = {fact::Step::follow_original};
  return report;
}

}  // namespace
}  // namespace api

RunReport Session::compare(const Model& model, const RunOptions& options) const {
  if (!options.original) throw InputError("a comparison needs the original");
  api::Call call{resources_, api::destinations_of(model, options), Monitor(options.listener)};
  RunOptions on_the_cpu = options;
  on_the_cpu.target = TargetChoice::emulated;
  on_the_cpu.trace.clear();
  api::Run run(call, model, on_the_cpu);
  RunReport report = run.or_give_up([&] {
    SampleSeries series;
    for (const api::Sample& sample : run.samples()) {
      try {
        series.add(sample.name, api::compare_sample(run, sample, *options.original));
      } catch (const OpError& error) {
        throw InputError("an op fails in FP64: {}", error.what());
      }
    }
    return std::move(series).result();
  });
  report.target.precision = report.target.narrowest = report.target.accumulator = Format::fp64;
  report.target.is_live = true;
  return run.finish(std::move(report));
}

}  // namespace opdiff
