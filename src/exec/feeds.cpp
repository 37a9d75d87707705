#include "exec/feeds.h"

#include <algorithm>
#include <cmath>

#include "core/nearest.h"
#include "core/text.h"
#include "exec/shape_hints.h"

namespace opdiff {
namespace {

// Ordinary rounding from one float to a narrower one does not count.
int64_t changed_values(const Array& given, const Array& converted) {
  if (given.dtype == converted.dtype) return 0;
  int64_t changed = 0;
  const int64_t size = given.size();
  for (int64_t at = 0; at < size; ++at) {
    const auto before = given.at<double>(at);
    const auto after = converted.at<double>(at);
    const bool left_range =
        (std::isinf(after) && !std::isinf(before)) || (after == 0 && before != 0);
    const bool rounds = is_float(converted.dtype) && is_float(given.dtype);
    if (rounds ? left_range : before != after) ++changed;
  }
  return changed;
}

Array sequence_of_entries(const Array& array) {
  if (array.shape.empty()) return make_sequence(array.dtype, {array});
  std::vector<Array> items;
  const Shape shape(array.shape.begin() + 1, array.shape.end());
  const int64_t bytes = element_count(shape) * size_of(array.dtype);
  for (int64_t offset = 0; offset < array.bytes(); offset += bytes)
    items.push_back({array.dtype, shape, {array.data, array.data.get() + offset}});
  return make_sequence(array.dtype, std::move(items));
}

class FeedBinder {
 public:
  FeedBinder(const Graph& graph, const ValueIds& outputs, bool may_cut)
      : graph_(&graph), outputs_(&outputs), may_cut_(may_cut) {}

  void bind_named(const TensorFile& file) {
    if (!file.target.empty() && is_item(file.target))
      return add_item(file.target, file, pick_target(file));
    if (!file.target.empty())
      return bind(find_value(*graph_, file.target, "--inputs"), file, pick_target(file));
    for (const NamedArray& tensor : file.tensors) {
      const std::string& name = tensor.name;
      if (name.empty()) continue;
      const std::optional<ValueId> id = find_named(*graph_, tensor);
      if (id && std::ranges::count(graph_->main.inputs, *id) > 0) {
        bind(*id, file, tensor.required());
      } else if (is_item(name)) {
        add_item(name, file, tensor.required());
      } else if (id && (file.is_capture || may_cut_at(*id))) {
        bind(*id, file, tensor.required());
        result_.notes.emplace_back(fact::GraphCut{{name, file.path}});
      } else {
        result_.unmatched.push_back({name, file.path});
      }
    }
  }

  void bind_sequences() {
    for (const auto& [id, given] : items_) {
      const Value& value = graph_->values[id];
      std::vector<Array> items;
      while (items.size() < given.size()) {
        const std::string name = fmt::format("{}[{}]", value.name, items.size());
        if (!given.contains(name))
          throw InputError("the sequence \"{}\" lacks its item \"{}\"", value.name, name);
        items.push_back(convert_array(given.at(name), value.dtype));
      }
      if (!result_.feeds.emplace(id, make_sequence(value.dtype, std::move(items))).second)
        throw InputError("input \"{}\" is given twice", value.name);
    }
  }

  void bind_by_position(const TensorFile& file) {
    for (const NamedArray& tensor : file.tensors) {
      if (!tensor.name.empty() || !file.target.empty()) continue;
      const ValueIds inputs = positional_inputs(*graph_);
      const auto open =
          std::ranges::find_if(inputs, [&](ValueId id) { return !result_.feeds.contains(id); });
      if (open == inputs.end() && !tensor.unusable.empty()) continue;
      if (open == inputs.end()) {
        throw InputError(
            "{} holds more unnamed tensors than the model has inputs left; it takes {}", file.path,
            describe_inputs(*graph_));
      }
      bind(*open, file, tensor.required());
    }
  }

  MatchedInputs result() && { return std::move(result_); }

 private:
  bool is_item(const std::string& name) const {
    return sequence_of_item(*graph_, name) != no_value;
  }

  void add_item(const std::string& name, const TensorFile& file, const Array& array) {
    const std::string what = fmt::format("input \"{}\" in {}", name, file.path);
    require_shape(graph_->values[sequence_of_item(*graph_, name)], array.shape, what);
    if (!items_[sequence_of_item(*graph_, name)].emplace(name, array).second)
      throw InputError("{} is given twice", what);
  }

  // A feed_dict can name any tensor. But a file of inputs often holds the expected outputs too.
  bool may_cut_at(ValueId id) const {
    return may_cut_ && graph_->framework == Framework::tensorflow &&
           std::ranges::count(*outputs_, id) == 0 &&
           std::ranges::count(graph_->main.outputs, id) == 0;
  }

  void bind(ValueId id, const TensorFile& file, const Array& array) {
    const Value& value = graph_->values[id];
    const std::string what = fmt::format("input \"{}\" in {}", value.name, file.path);
    if (!value.is_sequence) require_shape(value, array.shape, what);
    const Array converted = convert_array(array, value.dtype);
    if (!result_.feeds.emplace(id, value.is_sequence ? sequence_of_entries(converted) : converted)
             .second)
      throw InputError("{} is given twice", what);
    if (const int64_t changed = changed_values(array, converted); changed > 0) {
      result_.notes.emplace_back(
          fact::ConvertedInput{{value.name, file.path}, array.dtype, value.dtype, changed});
    }
  }

  const Graph* graph_;
  const ValueIds* outputs_;
  bool may_cut_;
  std::map<ValueId, std::map<std::string, Array>> items_;
  MatchedInputs result_;
};

}  // namespace

ValueId find_value(const Graph& graph, std::string_view name, std::string_view flag) {
  if (const std::optional<ValueId> id = graph.find_loosely(name)) return *id;
  const auto node = std::ranges::find(graph.nodes, name, &Node::name);
  if (node != graph.nodes.end() && !node->outputs.empty() && node->outputs[0] != no_value) {
    const std::string& output = graph.values[node->outputs[0]].name;
    if (!graph.find(output))
      throw InputError("{}: \"{}\" lies inside a loop or a branch", flag, name);
    if (output != name)
      throw InputError(R"({}: "{}" is an op, not a tensor; its output is "{}")", flag, name,
                       output);
  }
  std::vector<std::string> outputs;
  for (const ValueId id : graph.main.outputs) outputs.push_back('"' + graph.values[id].name + '"');
  std::vector<std::string> names;
  for (const auto& [known, id] : graph.names) names.push_back(graph.values[id].name);
  throw InputError("{}: the model has no tensor \"{}\".{} It takes {} and gives {}", flag, name,
                   did_you_mean(name, names), describe_inputs(graph), listed(outputs));
}

std::optional<ValueId> find_named(const Graph& graph, const NamedArray& tensor) {
  if (tensor.name.empty()) return std::nullopt;
  const std::optional<ValueId> plain = graph.find_loosely(tensor.name);
  const std::optional<ValueId> rooted =
      tensor.is_path ? graph.find_loosely('/' + tensor.name) : std::nullopt;
  if (plain && rooted) return std::nullopt;
  return plain ? plain : rooted;
}

ValueId sequence_of_item(const Graph& graph, const std::string& name) {
  if (!name.ends_with(']') || graph.find(name)) return no_value;
  const ValueId id = graph.find(name.substr(0, name.rfind('['))).value_or(no_value);
  return std::ranges::count(graph.main.inputs, id) > 0 && graph.values[id].is_sequence ? id
                                                                                       : no_value;
}

const Array& pick_target(const TensorFile& file) {
  if (file.tensors.size() == 1) return file.tensors.front().required();
  const auto found = std::ranges::find_if(file.tensors, [&](const NamedArray& tensor) {
    return tensor.name == file.target || (tensor.is_path && '/' + tensor.name == file.target);
  });
  if (found != file.tensors.end()) return found->required();
  std::vector<std::string> names;
  for (const NamedArray& tensor : file.tensors) names.push_back(tensor.name);
  throw InputError("{} holds {} tensors, and none is called \"{}\". They are {}", file.path,
                   file.tensors.size(), file.target, listed(names));
}

ValueIds positional_inputs(const Graph& graph) {
  ValueIds inputs;
  std::ranges::copy_if(graph.main.inputs, std::back_inserter(inputs), [&](ValueId id) {
    const Value& input = graph.values[id];
    return !input.constant && !input.unlisted && input.foreign_type.empty();
  });
  return inputs;
}

std::string describe_inputs(const Graph& graph) {
  std::vector<std::string> inputs;
  for (const ValueId id : graph.main.inputs) {
    const Value& input = graph.values[id];
    if (input.constant || input.unlisted) continue;
    inputs.push_back(
        fmt::format("\"{}\"{}", input.name, input.shape ? " " + to_string(*input.shape) : ""));
  }
  return inputs.empty() ? "no inputs" : listed(inputs);
}

void require_shape(const Value& value, const Shape& shape, std::string_view what) {
  if (value.shape && !fits(*value.shape, shape)) {
    throw InputError("{} has shape {}, but the model expects {}{}", what, to_string(shape),
                     to_string(*value.shape), shape_hint(*value.shape, shape));
  }
}

MatchedInputs match_inputs(const Graph& graph, const ValueIds& outputs,
                           std::span<const TensorFile> files, bool may_cut) {
  FeedBinder binder(graph, outputs, may_cut);
  for (const TensorFile& file : files) binder.bind_named(file);
  binder.bind_sequences();
  for (const TensorFile& file : files) binder.bind_by_position(file);
  return std::move(binder).result();
}

}  // namespace opdiff
