#include "import/tensorflow/endpoints.h"

#include <algorithm>
#include <set>

#include "import/tensorflow/ops/op_table.h"
#include "import/tensorflow/types.h"
#include "import/tensorflow/variables/writes.h"

namespace opdiff::tf {
namespace {

using Entries = std::map<std::string, std::string>;

// Sorted, since protobuf's maps have no order.
Entries entries_of(const google::protobuf::Map<std::string, TensorInfo>& tensors) {
  Entries entries;
  for (const auto& [key, tensor] : tensors) entries[key] = tensor.name();
  return entries;
}

const SignatureDef* serving_signature(const MetaGraphDef& model) {
  std::map<std::string, const SignatureDef*> signatures;
  for (const auto& [key, signature] : model.signature_def()) {
    if (!key.starts_with("__saved_model_")) signatures[key] = &signature;
  }
  if (signatures.contains("serving_default")) return signatures.at("serving_default");
  return signatures.empty() ? nullptr : signatures.begin()->second;
}

// A sparse or composite tensor has no name, and is left out.
ValueIds adopt_keys(Graph& graph, const Entries& entries, std::map<std::string, ValueId>& keys) {
  ValueIds values;
  for (const auto& [key, name] : entries) {
    if (name.empty()) continue;
    const std::optional<ValueId> id = graph.find_loosely(name);
    if (!id) throw InputError("its signature names \"{}\", which nothing defines", name);
    keys.emplace(key, *id);
    if (std::ranges::count(values, *id) == 0) graph.values[*id].name = key;
    values.push_back(*id);
  }
  return values;
}

void adopt_signature(Graph& graph, const SignatureDef& signature) {
  std::map<std::string, ValueId> keys;
  const ValueIds inputs = adopt_keys(graph, entries_of(signature.inputs()), keys);
  graph.main.outputs = adopt_keys(graph, entries_of(signature.outputs()), keys);
  for (const auto& [key, id] : keys) graph.names[key] = id;
  for (const ValueId id : graph.main.inputs)
    graph.values[id].unlisted = std::ranges::count(inputs, id) == 0;
}

State state_at_outputs(const Reading& reading) {
  const std::set outputs(reading.graph.main.outputs.begin(), reading.graph.main.outputs.end());
  const auto is_output = [&](ValueId id) { return outputs.contains(id); };
  State state;
  for (size_t op = 0; op < reading.body.size(); ++op) {
    if (reading.body[op].is_outermost && std::ranges::any_of(reading.outputs[op], is_output))
      state.join(reading.states[op]);
  }
  return state;
}

// The Python package ends a function's graph with such a node, which waits for all its writes.
bool adopt_listed_outputs(Reading& reading) {
  for (size_t op = 0; op < reading.body.size(); ++op) {
    const Op& end = reading.body[op];
    const AttrValue* names = end.is("NoOp") ? find_attribute(*end.node, "_outputs") : nullptr;
    if (names == nullptr) continue;
    for (const std::string& name : names->list().s()) {
      const std::optional<ValueId> id = reading.graph.find_loosely(name);
      if (!id) throw InputError("its outputs include \"{}\", which nothing defines", name);
      reading.graph.main.outputs.push_back(*id);
    }
    if (const AttrValue* tape = find_attribute(*end.node, "_tape"))
      adopt_tape(reading.graph, {tape->list().s().begin(), tape->list().s().end()});
    add_written_outputs(reading, reading.states[op]);
    return true;
  }
  return false;
}

// A constant or a variable, or a copy of one.
bool is_stored(const Graph& graph, ValueId id) {
  while (graph.values[id].producer != no_node) {
    const Node& node = graph.nodes[graph.values[id].producer];
    if (node.type != "Identity" && node.type != "ReadVariableOp") return false;
    if (node.inputs.empty()) return false;
    id = node.inputs[0];
  }
  return graph.values[id].constant || graph.values[id].is_variable;
}

bool is_result(const Graph& graph, ValueId id) {
  const Value& value = graph.values[id];
  if (value.producer == no_node || !value.foreign_type.empty() || is_stored(graph, id))
    return false;
  const Node& node = graph.nodes[value.producer];
  const auto index =
      static_cast<size_t>(std::ranges::find(node.outputs, id) - node.outputs.begin());
  return !node.housekeeping && node.type != "Switch" &&
         (index == 0 || index < node.first_scratch_output);
}

// TensorFlow builds more than it uses: a loop's final count, say, or the gradient of a label.
bool is_leftover(const Graph& graph, ValueId id, bool trains) {
  const Value& value = graph.values[id];
  const std::string& type = graph.nodes[value.producer].type;
  return type == "ZerosLike" || type == "Shape" || (type == "Exit" && !is_float(value.dtype)) ||
         (trains && value.name.find("_grad/") != std::string::npos);
}

ValueIds applied_gradients(const Reading& reading) {
  ValueIds gradients;
  for (size_t index = 0; index < reading.body.size(); ++index) {
    const Op& op = reading.body[index];
    const std::optional<size_t> input =
        op.node != nullptr ? gradient_input(op.node->op()) : std::nullopt;
    if (!input || *input >= op.inputs.size() || !op.flaw.empty()) continue;
    const Port port = op.inputs[*input];
    // A loss-scale optimiser applies them in a branch, which is taken only if they are finite.
    Port source = port;
    while (!reading.always_runs[source.op] || reading.body[source.op].is("Switch")) {
      const Op& inner = reading.body[source.op];
      if (!inner.is("Switch") && !inner.is("Identity")) break;
      if (inner.inputs.empty() || !inner.flaw.empty()) break;
      source = inner.inputs[0];
    }
    if (reading.always_runs[source.op])
      gradients.push_back(reading.outputs[source.op][source.index]);
  }
  return gradients;
}

ValueIds unconsumed_values(const Reading& reading) {
  std::vector<bool> consumed(reading.body.size());
  for (const Op& op : reading.body) {
    // A loss is often read by nothing but a summary.
    if (op.node != nullptr && op.node->op().ends_with("Summary")) continue;
    for (const Port input : op.inputs) consumed[input.op] = true;
  }
  ValueIds values;
  for (size_t index = 0; index < consumed.size(); ++index) {
    if (consumed[index] || !reading.always_runs[index] || !reading.body[index].is_outermost)
      continue;
    std::ranges::copy_if(reading.outputs[index], std::back_inserter(values),
                         [&](ValueId id) { return is_result(reading.graph, id); });
  }
  return values;
}

// "gradients_2" -> "gradients"
std::string_view without_count(std::string_view name) {
  const size_t last = name.find_last_not_of("0123456789");
  const bool counted =
      last != std::string_view::npos && last + 1 < name.size() && name[last] == '_';
  return counted ? name.substr(0, last) : name;
}

// The last two parts of a name.
std::pair<std::string_view, std::string_view> scope_and_leaf(std::string_view name) {
  const size_t slash = name.rfind('/');
  if (slash == std::string_view::npos) return {"", without_count(name)};
  const std::string_view scopes = name.substr(0, slash);
  return {without_count(scopes.substr(scopes.rfind('/') + 1)),
          without_count(name.substr(slash + 1))};
}

bool seeds(const Op& source, const Op& reader) {
  const auto [scope, leaf] = scope_and_leaf(source.name);
  if (scope == "gradients") return leaf == "Fill" || without_count(leaf) == "grad_ys";
  return (leaf == "ones" || leaf == "ones_like") &&
         reader.name.find("gradient_tape/") != std::string::npos;
}

}  // namespace

void find_outputs(Reading& reading, const MetaGraphDef& model) {
  if (const SignatureDef* signature = serving_signature(model)) {
    adopt_signature(reading.graph, *signature);
    return add_written_outputs(reading, state_at_outputs(reading));
  }
  if (adopt_listed_outputs(reading)) return;
  ValueIds& outputs = reading.graph.main.outputs;
  outputs = applied_gradients(reading);
  const bool trains = !outputs.empty();
  const ValueIds unconsumed = unconsumed_values(reading);
  std::ranges::copy_if(unconsumed, std::back_inserter(outputs),
                       [&](ValueId id) { return !is_leftover(reading.graph, id, trains); });
  if (outputs.empty()) outputs = unconsumed;
}

void find_gradient_seeds(Reading& reading) {
  std::set<size_t> found;
  for (const Op& reader : reading.body) {
    for (const Port input : reader.inputs) {
      if (seeds(reading.body[input.op], reader)) found.insert(input.op);
    }
  }
  // Older versions fill the seed from a constant that is named like one.
  for (const size_t op : std::set(found)) {
    for (const Port input : reading.body[op].inputs) found.erase(input.op);
  }
  for (const size_t op : found) {
    const ValueIds& values = reading.outputs[op];
    if (reading.always_runs[op] && !values.empty() && reading.graph.holds_floats(values[0])) {
      reading.graph.gradient_seeds.push_back(values[0]);
    }
  }
}

}  // namespace opdiff::tf
