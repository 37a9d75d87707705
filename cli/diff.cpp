#include "cli/diff.h"

#include "cli/flag_values.h"
#include "cli/model.h"
#include "cli/report_sink.h"
#include "cli/tensor_sets.h"
#include "reference/host/machine_info.h"
#include "tools/diff/compare_graphs.h"
#include "tools/trace/compare_values.h"

namespace opdiff::cli {
namespace {

// One of the two things compared, which may be a graph, values, or both.
class Operand {
 public:
  explicit Operand(const std::string& path)
      : path_(path), trace_(trace::Reader::open(path, host::machine_memory())) {}

  bool has_graph() const { return trace_ || !holds_tensors(path_); }
  bool has_values() const { return trace_ ? trace_->has_statistics() : holds_tensors(path_); }
  bool is_trace() const { return trace_ != nullptr; }

  size_t open_samples(const Graph* graph) {
    if (!trace_) sets_ = open_sets(path_, {true, host::machine_memory(), graph});
    return trace_ ? trace_->samples() : sets_.size();
  }

  trace::KnownTensors sample(ThreadPool& threads, size_t index) const {
    if (!trace_) return trace::known_from(threads, sets_[index].read().tensors);
    trace::KnownTensors tensors = trace::known_from(threads, trace_->tensors(index, "inputs"));
    for (trace::KnownTensor& tensor : trace_->statistics(index))
      tensors.push_back(std::move(tensor));
    return tensors;
  }

 private:
  std::string path_;
  std::shared_ptr<const trace::Reader> trace_;
  TensorSets sets_;
};

std::vector<std::string> names_in_run_order(const Graph& graph) {
  ValueIds ids = graph.main.inputs;
  for (const NodeId id : graph.main.nodes)
    ids.insert(ids.end(), graph.nodes[id].outputs.begin(), graph.nodes[id].outputs.end());
  std::erase(ids, no_value);
  std::vector<std::string> names;
  for (const ValueId id : ids) names.push_back(graph.values[id].name);
  return names;
}

ValueDifference compare_values(const DiffOptions& options, Operand& a, Operand& b) {
  ValueDifference difference{options.first, options.second};
  if (!options.tolerance.empty()) difference.tolerance = parse_tolerance(options.tolerance);
  const std::optional<Model> model =
      options.model.empty() ? std::nullopt : std::optional(load_model(options.model, {}));
  const size_t firsts = a.open_samples(model ? &model->graph : nullptr);
  const size_t seconds = b.open_samples(model ? &model->graph : nullptr);
  if (firsts != seconds) {
    difference.notes.emplace_back(fact::UnequalSamples{firsts, seconds});
  }
  ThreadPool threads(host::machine_threads());
  for (size_t index = 0; index < std::min(firsts, seconds); ++index) {
    trace::KnownTensors first = a.sample(threads, index);
    const trace::KnownTensors second = b.sample(threads, index);
    std::vector<std::string> order =
        model ? names_in_run_order(model->graph) : std::vector<std::string>();
    for (size_t at = 0; !model && !a.is_trace() && b.is_trace() && at < second.size(); ++at)
      order.push_back(second[at].name);
    trace::put_in_order(first, order);
    trace::compare_sample(threads, first, second, difference);
  }
  if (difference.compared == 0)
    throw InputError("{} and {} have no tensor of the same name", options.first, options.second);
  if (!model && !a.is_trace() && !b.is_trace() && difference.changed.size() > 1) {
    difference.notes.emplace_back(fact::FileOrder());
  }
  return difference;
}

GraphDifference compare_structures(const DiffOptions& options) {
  if (!options.tolerance.empty() || !options.model.empty())
    throw InputError("--tolerance and --model are for traces and recordings, not for graphs");
  const Model first = load_model(options.first, {});
  const Model second = load_model(options.second, {});
  if (first.graph.framework != second.graph.framework) {
    throw InputError(
        "one of {} and {} is ONNX and the other TensorFlow, so their ops cannot be paired",
        options.first, options.second);
  }
  GraphDifference difference = compare_graphs(first.graph, second.graph);
  difference.first = options.first;
  difference.second = options.second;
  return difference;
}

}  // namespace

ExitCode diff_command(const DiffOptions& options, const Console& console) {
  protect_sources(options.json, {options.first, options.second, options.model});
  const ReportSink sink(console, options.json);
  Operand a(options.first);
  Operand b(options.second);
  if (a.has_values() && b.has_values()) {
    const ValueDifference difference = compare_values(options, a, b);
    sink.write(difference);
    return difference.changed.empty() ? success : diverged;
  }
  if (!a.has_graph() || !b.has_graph()) {
    // A path that is wrong has a better message of its own.
    load_model(a.has_graph() ? options.first : options.second, {});
    throw InputError(
        "one of {} and {} is a graph and the other tensors. `opdiff run MODEL --recorded FILE` "
        "holds tensors to a graph",
        options.first, options.second);
  }
  const GraphDifference difference = compare_structures(options);
  sink.write(difference);
  return difference.any() ? diverged : success;
}

}  // namespace opdiff::cli
