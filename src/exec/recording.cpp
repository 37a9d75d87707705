#include "exec/recording.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/text.h"

namespace opdiff {
namespace {

// A runtime may dump an input after rounding it to 16 bits.
bool is_same_input(const Array& given, const Array& dumped) {
  if (given.size() != dumped.size()) return false;
  const double relative = is_float(given.dtype) ? 0x1p-7 : 0;
  const double absolute = is_float(given.dtype) ? 0x1p-14 : 0;
  for (int64_t at = given.size(); at-- > 0;) {
    const auto x = given.at<double>(at);
    const auto y = dumped.at<double>(at);
    if (std::isfinite(y) && std::abs(x - y) > relative * std::abs(x) + absolute) return false;
  }
  return true;
}

bool is_same_array(const Array& a, const Array& b) {
  return a.dtype == b.dtype && a.shape == b.shape &&
         std::equal(a.data.get(), a.data.get() + a.bytes(), b.data.get());
}

class RecordingBinder {
 public:
  explicit RecordingBinder(Program& program) : program_(&program), graph_(&program.graph()) {
    for (const Instruction& instruction : program.main().instructions)
      running_.insert(instruction.node);
  }

  void bind(const TensorFile& file) {
    if (!file.target.empty())
      return bind(find_value(*graph_, file.target, "--recorded"), file, pick_target(file));
    for (const NamedArray& tensor : file.tensors) {
      if (const std::optional<ValueId> id = find_named(*graph_, tensor)) {
        bind(*id, file, tensor.required());
      } else {
        unmatched_.push_back(tensor.name);
      }
    }
  }

  MatchedRecording result(const std::string& path) && {
    if (result_.tensors.empty()) refuse(path);
    if (!unmatched_.empty()) result_.notes.emplace_back(fact::IgnoredRecorded{unmatched_});
    return std::move(result_);
  }

 private:
  void bind(ValueId id, const TensorFile& file, const Array& array) {
    const Value& value = graph_->values[id];
    const std::string what = fmt::format("\"{}\" in {}", value.name, file.path);
    if (value.producer == no_node || program_->given(id) != nullptr)
      return bind_input(id, what, array);
    const Node& node = graph_->nodes[value.producer];
    const auto index =
        static_cast<size_t>(std::ranges::find(node.outputs, id) - node.outputs.begin());
    const bool scratch = index >= node.first_scratch_output && !node.is_random();
    if (!running_.contains(value.producer) || scratch || !value.foreign_type.empty() ||
        program_->is_gradient_seed(id))
      return;
    // The type of what an unknown op gives is only a guess.
    const bool typed = node.unsupported.empty();
    if (typed && is_float(value.dtype) && !is_float(array.dtype)) {
      throw InputError("{} is {}, but the model has {} there", what, name_of(array.dtype),
                       name_of(value.dtype));
    }
    const bool as_it_is = is_float(value.dtype) || !typed;
    const Array stored = as_it_is ? array : convert_array(array, value.dtype);
    const auto [entry, is_new] = result_.tensors.emplace(id, stored);
    // What a call or a loop hands on unchanged has several names.
    if (!is_new && !is_same_array(entry->second, stored))
      throw InputError("{} is given twice, with different values", what);
  }

  void bind_input(ValueId id, const std::string& what, const Array& array) {
    const Value& value = graph_->values[id];
    if (program_->feeds().contains(id)) {
      if (is_same_input(program_->feeds().at(id), array)) return;
      throw InputError("{} is not what --inputs gives, so the recording is of another run", what);
    }
    if (value.constant || std::ranges::count(graph_->main.inputs, id) == 0) return;
    require_shape(value, array.shape, "input " + what);
    program_->feed(id, convert_array(array, value.dtype));
  }

  [[noreturn]] void refuse(const std::string& path) const {
    std::vector<std::string> results;
    for (const NodeId id : running_) {
      const ValueIds& outputs = graph_->nodes[id].outputs;
      if (!outputs.empty() && outputs[0] != no_value && !graph_->nodes[id].implied)
        results.push_back('"' + graph_->values[outputs[0]].name + '"');
    }
    throw InputError(
        "--recorded: nothing in {} matches the result of an op that the outputs need.{} The ops "
        "give {}",
        path,
        unmatched_.empty() ? "" : fmt::format(" It holds {}.", listed(quoted_names(unmatched_), 4)),
        listed(results, 4));
  }

  Program* program_;
  const Graph* graph_;
  std::set<NodeId> running_;
  std::vector<std::string> unmatched_;
  MatchedRecording result_;
};

// Whether it, or an op inside it, cannot run.
bool holds_obstacle(const Program& program, const Instruction& instruction) {
  const auto inside = [&](const Schedule& region) {
    return std::ranges::any_of(region.instructions, [&](const Instruction& inner) {
      return holds_obstacle(program, inner);
    });
  };
  return !program.graph().nodes[instruction.node].unsupported.empty() ||
         program.abandoned().contains(instruction.node) ||
         std::ranges::any_of(instruction.regions, inside);
}

}  // namespace

MatchedRecording match_recording(Program& program, std::span<const TensorFile> files) {
  RecordingBinder binder(program);
  for (const TensorFile& file : files) binder.bind(file);
  return std::move(binder).result(files.front().path);
}

void adopt_what_cannot_run(Program& program, const Recording& recording) {
  const Graph& graph = program.graph();
  for (const NodeId id : program.nodes()) {
    if (graph.nodes[id].is_random()) program.abandon(id, {fact::Omission::Reason::random});
  }
  std::vector<bool> unknown(graph.values.size());
  for (const Instruction& instruction : program.main().instructions) {
    const Node& node = graph.nodes[instruction.node];
    if (!holds_obstacle(program, instruction) &&
        std::ranges::none_of(reads_of(graph, node), [&](ValueId id) { return unknown[id]; }))
      continue;
    for (const ValueId id : node.outputs) {
      if (recording.contains(id)) program.feed(id, recording.at(id));
      if (id != no_value) unknown[id] = program.given(id) == nullptr;
    }
  }
}

}  // namespace opdiff
