#include "import/onnx/iteration.h"

#include <algorithm>
#include <numeric>

#include "ops/movement/list.h"
#include "tensor/primitives.h"

namespace opdiff::onnx {
namespace {

// One input that the loop goes through.
struct Feeder {
  std::function<std::optional<int64_t>(const Tensor&)> length;
  std::function<Tensor(const Tensor&, int64_t)> entry;
};

Lowering common_length(std::vector<Feeder> feeders) {
  return [feeders = std::move(feeders)](const Operands& in) {
    std::optional<int64_t> steps;
    for (size_t at = 0; at < feeders.size(); ++at) {
      const std::optional<int64_t> length = feeders[at].length(in[at]);
      if (steps && length && steps != length)
        throw OpError("its inputs have {} and {} entries", *steps, *length);
      if (length) steps = length;
    }
    return index_tensor(in[0].backend(), {}, {steps.value_or(0)});
  };
}

// The last inputs of the node and of its body are those of the feeders.
void make_loop(const std::vector<Feeder>& feeders, Graph& graph, Node& node, Region& outer) {
  Region& body = node.regions.front();
  const size_t carried = node.inputs.size() - feeders.size();
  if (body.inputs.size() != node.inputs.size() || body.outputs.size() != node.outputs.size() ||
      body.outputs.size() < carried || std::ranges::count(node.inputs, no_value) > 0) {
    throw InputError("with {} inputs and {} outputs, its body cannot take {} and give {}",
                     node.inputs.size(), node.outputs.size(), body.inputs.size(),
                     body.outputs.size());
  }
  const auto add_value = [&](const char* name, DType type) {
    graph.values.push_back({.name = fmt::format("{}/{}", node.name, name), .dtype = type});
    return static_cast<ValueId>(graph.values.size() - 1);
  };
  const auto add_node = [&](ValueIds inputs, ValueId output, Lowering lowering) {
    graph.nodes.push_back({.name = node.name,
                           .type = node.type,
                           .inputs = std::move(inputs),
                           .outputs = {output},
                           .role = Role::move,
                           .lowering = std::move(lowering),
                           .implied = true,
                           .first_exact_output = 0});
    return graph.values[output].producer = static_cast<NodeId>(graph.nodes.size() - 1);
  };
  const ValueId steps = add_value("steps", DType::i64);
  const ValueId step = add_value("step", DType::i64);
  const ValueId condition = add_value("condition", DType::boolean);
  const NodeId counter =
      add_node({node.inputs.begin() + static_cast<int64_t>(carried), node.inputs.end()}, steps,
               common_length(feeders));
  graph.nodes[counter].exact_inputs.resize(feeders.size());
  std::iota(graph.nodes[counter].exact_inputs.begin(), graph.nodes[counter].exact_inputs.end(), 0);
  outer.nodes.push_back(counter);
  for (size_t at = 0; at < feeders.size(); ++at) {
    const auto pick = [entry = feeders[at].entry](const Operands& in) {
      return entry(in[0], in.scalar<int64_t>(1));
    };
    body.nodes.insert(body.nodes.begin(),
                      add_node({node.inputs[carried + at], step}, body.inputs[carried + at], pick));
  }
  node.control = Control::loop;
  node.inputs.resize(carried);
  node.inputs.insert(node.inputs.begin(), {steps, no_value});
  body.inputs.resize(carried);
  body.inputs.insert(body.inputs.begin(), {step, condition});
  body.outputs.insert(body.outputs.begin(), condition);
}

Ints one_for_each(Binding& binding, const char* name, size_t count) {
  Ints values = binding.integers(name);
  if (!values.empty() && values.size() != count)
    throw InputError("its {} must have {} values", name, count);
  values.resize(count);
  return values;
}

}  // namespace

void make_loop_of_scan(Binding& binding, Graph& graph, Node& node, Region& outer) {
  const auto count = static_cast<size_t>(binding.integer("num_scan_inputs"));
  if (count < 1 || count > node.inputs.size() || node.inputs.size() - count > node.outputs.size())
    throw InputError("num_scan_inputs does not fit its inputs and outputs");
  const Ints axes = one_for_each(binding, "scan_input_axes", count);
  const Ints backwards = one_for_each(binding, "scan_input_directions", count);
  std::vector<Feeder> feeders;
  feeders.reserve(count);
  for (size_t at = 0; at < count; ++at) {
    feeders.push_back(
        {[axis = axes[at]](const Tensor& x) { return x.size(axis); },
         [axis = axes[at], reversed = backwards[at] != 0](const Tensor& x, int64_t step) {
           return entry(x, axis, reversed ? x.size(axis) - 1 - step : step);
         }});
  }
  const size_t stacked = node.outputs.size() - (node.inputs.size() - count);
  const Ints directions = one_for_each(binding, "scan_output_directions", stacked);
  for (const int64_t axis : one_for_each(binding, "scan_output_axes", stacked))
    node.stackings.push_back({axis, directions[node.stackings.size()] != 0});
  make_loop(feeders, graph, node, outer);
}

void make_loop_of_sequence_map(Graph& graph, Node& node, Region& outer) {
  if (node.inputs.empty()) throw InputError("it has no inputs");
  // A plain tensor goes whole to every step.
  const Feeder feeder{
      [](const Tensor& x) { return x.list() ? std::optional(ops::list_size(x)) : std::nullopt; },
      [](const Tensor& x, int64_t step) { return x.list() ? ops::list_item(x, step, {}) : x; }};
  node.stackings.assign(node.outputs.size(), {.as_list = true});
  make_loop(std::vector(node.inputs.size(), feeder), graph, node, outer);
}

}  // namespace opdiff::onnx
