
#include "api/destinations.h"
#include "api/devices.h"
#include "api/inputs/tensor_sets.h"
#include "api/model.h"
#include "core/error.h"
#include "opdiff/files.h"
#include "opdiff/session.h"
#include "reference/host/machine_info.h"
#include "tools/diff/compare_graphs.h"
#include "tools/trace/compare_values.h"

namespace opdiff {
namespace {

using namespace api;

// One of the two things compared, which may be a graph, values, or both.
class Compared {
 public:
  Compared(const std::string& path, int64_t most_bytes)
      : path_(path), most_bytes_(most_bytes), trace_(trace::Reader::open(path, most_bytes)) {}

  const std::string& path() const { return path_; }
  bool has_graph() const { return trace_ || !holds_tensors(path_); }
  bool has_values() const { return trace_ ? trace_->has_statistics() : holds_tensors(path_); }
  bool is_trace() const { return trace_ != nullptr; }

  size_t open_samples(const Graph* graph, Destinations& destinations) {
    if (!trace_) sets_ = open_sets(tensor_path_in(path_), {true, most_bytes_, graph});
    destinations.spare(sets_);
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
  int64_t most_bytes_;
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

ValueDifference compare_values(const DiffOptions& options, Compared& a, Compared& b,
                               Destinations& destinations) {
  ValueDifference difference{a.path(), b.path(), options.tolerance.value_or(0)};
  const Graph* model = options.model ? &options.model->contents().imported().graph : nullptr;
  const size_t firsts = a.open_samples(model, destinations);
  const size_t seconds = b.open_samples(model, destinations);
  if (firsts != seconds) {
    difference.notes.emplace_back(fact::UnequalSamples{firsts, seconds});
  }
  ThreadPool threads(host::machine_threads());
  for (size_t index = 0; index < std::min(firsts, seconds); ++index) {
    trace::KnownTensors first = a.sample(threads, index);
    const trace::KnownTensors second = b.sample(threads, index);
    std::vector<std::string> order =
        model ? names_in_run_order(*model) : std::vector<std::string>();
    for (size_t at = 0; !model && !a.is_trace() && b.is_trace() && at < second.size(); ++at)
      order.push_back(second[at].name);
    trace::put_in_order(first, order);
    trace::compare_sample(threads, first, second, difference);
  }
  if (difference.compared == 0)
    throw InputError("{} and {} have no tensor of the same name", a.path(), b.path());
  if (!model && !a.is_trace() && !b.is_trace() && difference.changed.size() > 1) {
    difference.notes.emplace_back(fact::FileOrder());
  }
  return difference;
}

GraphDifference compare_structures(const Model& first, const Model& second) {
  const Graph& before = first.contents().imported().graph;
  const Graph& after = second.contents().imported().graph;
  if (before.framework != after.framework) {
    throw InputError(
        "one of {} and {} is ONNX and the other TensorFlow, so their ops cannot be paired",
        first.name(), second.name());
  }
  GraphDifference difference = compare_graphs(before, after);
  difference.first = first.name();
  difference.second = second.name();
  return difference;
}

}  // namespace

Difference diff(const std::string& first, const std::string& second, const DiffOptions& options,
                const Resources& resources) {
  Destinations destinations(options.destinations);
  destinations.spare(Paths{first, second});
  if (options.model) destinations.spare(*options.model);
  Compared a(first, most_bytes_in(resources));
  Compared b(second, most_bytes_in(resources));
  if (a.has_values() && b.has_values()) return compare_values(options, a, b, destinations);
  if (!a.has_graph() || !b.has_graph()) {
    // A path that is wrong has a better message of its own.
    Model::load(a.has_graph() ? first : second);
    throw InputError(
        "one of {} and {} is a graph and the other tensors. `opdiff run MODEL --recorded FILE` "
        "holds tensors to a graph",
        first, second);
  }
  if (options.tolerance || options.model)
    throw InputError("--tolerance and --model are for traces and recordings, not for graphs");
  const std::array models{Model::load(first), Model::load(second)};
  for (const Model& model : models) destinations.spare(model);
  return compare_structures(models[0], models[1]);
}

}  // namespace opdiff
