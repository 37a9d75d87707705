#include "import/tensorflow/variables/first_values.h"

#include <algorithm>

#include "core/text.h"
#include "import/tensorflow/types.h"

namespace opdiff::tf {
namespace {

struct Assignment {
  ValueId variable;
  Port value;
  const Op* op;
};

std::vector<Assignment> assignments_of(const Reading& reading) {
  std::vector<Assignment> assignments;
  for (const Op& op : reading.body) {
    if ((!op.is("Assign") && !op.is("AssignVariableOp")) || op.inputs.size() != 2) continue;
    const ValueIds& targets = reading.outputs[origin_of(reading.body, op.inputs[0]).op];
    if (targets.empty() || !reading.graph.values[targets[0]].is_variable) continue;
    assignments.push_back({targets[0], op.inputs[1], &op});
  }
  return assignments;
}

// The text that a constant input holds at an index; empty if there is none.
std::string text_at(const Body& body, const Op& op, size_t input, size_t index) {
  if (input >= op.inputs.size()) return {};
  const Op& constant = body[origin_of(body, op.inputs[input]).op];
  const AttrValue* value = constant.is("Const") ? find_attribute(*constant.node, "value") : nullptr;
  if (value == nullptr || index >= static_cast<size_t>(value->tensor().string_val_size()))
    return {};
  return value->tensor().string_val(static_cast<int>(index));
}

// A key need not be its variable's name, so we read what the graph's own saver would restore.
std::map<ValueId, std::string> keys_of(const Reading& reading) {
  std::map<ValueId, std::string> keys;
  for (const Assignment& assignment : assignments_of(reading)) {
    const Port source = origin_of(reading.body, assignment.value);
    const Op& restore = reading.body[source.op];
    if (!restore.is("RestoreV2")) continue;
    keys.emplace(assignment.variable, text_at(reading.body, restore, 1, source.index));
  }
  return keys;
}

void restore(Value& variable, const std::optional<Array>& data, const std::string& label) {
  if (!data) return;
  if (variable.shape && !fits(*variable.shape, data->shape)) {
    throw InputError("variable \"{}\" has shape {}, but {} holds {}", variable.name,
                     to_string(*variable.shape), label, to_string(data->shape));
  }
  variable.constant = convert_array(*data, variable.dtype);
}

}  // namespace

void find_initializers(Reading& reading) {
  for (const auto& [id, port, op] : assignments_of(reading)) {
    Value& variable = reading.graph.values[id];
    const ValueIds& values = reading.outputs[port.op];
    if (op->name == variable.name + "/Assign" && port.index < values.size()) {
      variable.initializer = values[port.index];
    }
  }
}

void restore_variables(Reading& reading, Checkpoint& checkpoint, const std::string& label) {
  const std::map<ValueId, std::string> keys = keys_of(reading);
  std::vector<std::string> lacking;
  bool found_any = false;
  for (const ValueId id : reading.graph.main.inputs) {
    Value& variable = reading.graph.values[id];
    if (!variable.is_variable || !variable.foreign_type.empty()) continue;
    try {
      if (keys.contains(id)) restore(variable, checkpoint.find(keys.at(id)), label);
      if (!variable.constant) restore(variable, checkpoint.find(variable.name), label);
    } catch (const UnsupportedError& unreadable) {
      variable.foreign_type = unreadable.what();
    }
    found_any |= variable.constant || !variable.foreign_type.empty();
    if (!variable.constant) lacking.push_back(variable.name);
  }
  if (found_any || lacking.empty()) return;
  throw InputError("{} holds none of its variables, which are {}; it holds {}", label,
                   listed(lacking, 3), listed(checkpoint.keys(), 3));
}

}  // namespace opdiff::tf
