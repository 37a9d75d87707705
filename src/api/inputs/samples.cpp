#include "api/inputs/samples.h"

#include <algorithm>
#include <set>

#include "core/text.h"

namespace opdiff::api {
namespace {

// The values that a set gives. Unnamed tensors count only if they fill all the inputs.
std::set<ValueId> values_given(const Graph& graph, const TensorFile& file, std::string_view flag) {
  if (sequence_of_item(graph, file.target) != no_value) return {};
  if (!file.target.empty()) return {find_value(graph, file.target, flag)};
  std::set<ValueId> given;
  for (const NamedArray& tensor : file.tensors) {
    if (const std::optional<ValueId> id = find_named(graph, tensor)) given.insert(*id);
    if (const ValueId id = sequence_of_item(graph, tensor.name); id != no_value) given.insert(id);
  }
  const ValueIds inputs = positional_inputs(graph);
  if (std::ranges::count(file.tensors, "", &NamedArray::name) == std::ssize(inputs))
    given.insert(inputs.begin(), inputs.end());
  return given;
}

std::vector<TensorSets> series_of(const std::vector<TensorSource>& sources,
                                  const SetRequest& request) {
  std::vector<TensorSets> series;
  // NAME=FILE beside a set that has NAME is likelier a slip than a second sample.
  std::map<std::pair<bool, std::set<ValueId>>, size_t> places;
  for (const TensorSource& source : sources) {
    TensorSets sets = open_sets(source, request);
    if (sources.size() == 1) return {std::move(sets)};
    const TensorFile first = sets[0].read();
    const std::set<ValueId> given =
        values_given(*request.graph, first, request.results ? "--recorded" : "--inputs");
    const size_t place =
        given.empty()
            ? series.size()
            : places.emplace(std::pair(first.target.empty(), given), series.size()).first->second;
    if (place == series.size()) series.emplace_back();
    series[place].insert(series[place].end(), sets.begin(), sets.end());
  }
  return series;
}

void deal_out(const std::vector<TensorSets>& series, TensorSets Sample::* member,
              std::vector<Sample>& samples) {
  for (const TensorSets& sets : series) {
    // One recording cannot be that of several samples.
    const bool shared = sets.size() == 1 && member == &Sample::inputs;
    if (sets.size() != samples.size() && !shared) {
      throw InputError("{} gives {}, but the other files give {}", sets[0].label,
                       counted(std::ssize(sets), "sample"), samples.size());
    }
    for (size_t index = 0; index < samples.size(); ++index) {
      const TensorSet& set = sets[shared ? 0 : index];
      Sample& sample = samples[index];
      (sample.*member).push_back(set);
      if (sets.size() == samples.size() && sample.name.empty()) sample.name = set.label;
    }
  }
}

}  // namespace

std::vector<Sample> find_samples(const Graph& graph, const std::vector<TensorSource>& inputs,
                                 const std::vector<TensorSource>& recorded, int64_t most_bytes,
                                 const GivenShapes& shapes) {
  const std::vector<TensorSets> given = series_of(inputs, {false, most_bytes, &graph, shapes});
  const std::vector<TensorSets> dumped = series_of(recorded, {true, most_bytes, &graph, shapes});
  size_t count = 1;
  for (const auto* series : {&given, &dumped}) {
    for (const TensorSets& sets : *series) count = std::max(count, sets.size());
  }
  std::vector<Sample> samples(count);
  deal_out(dumped, &Sample::recorded, samples);
  deal_out(given, &Sample::inputs, samples);
  return samples;
}

std::vector<TensorFile> read_all(const TensorSets& sets) {
  std::vector<TensorFile> files;
  for (const TensorSet& set : sets) files.push_back(set.read());
  return files;
}

}  // namespace opdiff::api
