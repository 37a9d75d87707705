#include "api/inputs/original.h"

#include "core/text.h"

namespace opdiff::api {

Original original_of(const Graph& graph, const std::string& path, const PreparedSample& converted,
                     Counterparts& counterparts) {
  const Program& in_converted = converted.program;
  const auto namesake = [&](ValueId id) {
    return graph.find_loosely(in_converted.graph().values[id].name);
  };
  ValueIds outputs;
  for (const auto& [name, id] : converted.output_names) {
    const std::optional<ValueId> found = graph.find_loosely(name);
    if (!found) {
      std::vector<std::string> names;
      for (const ValueId output : graph.main.outputs) names.push_back(graph.values[output].name);
      throw InputError(
          "--reference {} has no tensor \"{}\"; its outputs are {}. --outputs picks a name that "
          "both models have",
          path, name, listed(names));
    }
    outputs.push_back(counterparts.values[id] = *found);
  }
  Feeds feeds;
  for (const auto& [id, array] : in_converted.feeds()) {
    const std::optional<ValueId> found = namesake(id);
    if (!found) continue;
    const Value& value = graph.values[*found];
    if (!array.items)
      require_shape(value, array.shape, fmt::format("input \"{}\" of {}", value.name, path));
    feeds[*found] = convert_array(array, value.dtype);
  }
  Program program(graph, outputs, std::move(feeds));
  for (const ValueId open : program.open_inputs()) {
    throw InputError(
        "--reference {} needs \"{}\", and the converted model has no input of that name", path,
        graph.values[open].name);
  }
  ValueIds seeds;
  for (ValueId id = 0; in_converted.has_gradients() && id < std::ssize(in_converted.graph().values);
       ++id) {
    const std::optional<ValueId> found =
        in_converted.is_gradient_seed(id) ? namesake(id) : std::nullopt;
    if (found) seeds.push_back(*found);
  }
  if (!seeds.empty()) program.seed_gradients(seeds);
  program.scale_loss(in_converted.loss_scale());
  program.seed_random_ops(in_converted.random_seed());
  return {std::move(program), &counterparts};
}

}  // namespace opdiff::api
