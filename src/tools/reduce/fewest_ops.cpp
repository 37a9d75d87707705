#include "tools/reduce/fewest_ops.h"

#include <set>

namespace opdiff {
namespace {

// The least of 0 to `last` that passes, if passing never ends once it has begun. The first few are
// the likely ones.
std::optional<size_t> least_passing(size_t last, const std::function<bool(size_t)>& passes) {
  size_t low = 0;
  size_t high = 0;
  while (!passes(high)) {
    if (high == last) return std::nullopt;
    low = high + 1;
    high = std::min(last, high < 4 ? high + 1 : 2 * high);
  }
  while (low < high) {
    const size_t middle = (low + high) / 2;
    passes(middle) ? high = middle : low = middle + 1;
  }
  return high;
}

// The steps of one region, in the one iteration or branch that holds the culprit.
class RegionSlice {
 public:
  // `position` ends with the culprit's place among the steps, or with that of the loop around it.
  RegionSlice(const Failure& failure, const Schedule& schedule, Ints position)
      : failure_(&failure),
        graph_(&failure.program->graph()),
        anchor_(position.back()),
        frame_(std::move(position)) {
    frame_.pop_back();
    for (const Instruction& instruction : schedule.instructions) {
      places_[instruction.node] = nodes_.size();
      nodes_.push_back(instruction.node);
    }
    follow_culprit();
  }

  std::optional<Reproducer> search(const Reproduces& reproduces) const {
    if (ends_.empty()) return std::nullopt;
    const auto passes = [&](size_t back, size_t end) {
      const std::optional<Reproducer> candidate = build(anchor_ - back, ends_[end]);
      return candidate && reproduces(*candidate);
    };
    const size_t last = ends_.size() - 1;
    // A drift that builds up needs ops before the culprit too.
    const std::optional<size_t> near =
        least_passing(last, [&](size_t end) { return passes(0, end); });
    if (near) return build(anchor_, ends_[*near]);
    const std::optional<size_t> back =
        least_passing(anchor_, [&](size_t steps) { return passes(steps, last); });
    if (!back) return std::nullopt;
    const size_t end =
        least_passing(last, [&](size_t x) { return passes(*back, x); }).value_or(last);
    return build(anchor_ - *back, ends_[end]);
  }

 private:
  const Node& node_at(size_t place) const { return graph_->nodes[nodes_[place]]; }

  bool is_recorded(ValueId id) const {
    return failure_->recording != nullptr && failure_->recording->contains(id);
  }

  // Marks the steps that depend on the culprit, and lists the results that could end an excerpt.
  void follow_culprit() {
    const std::vector<std::string>& path = failure_->site->culprit.path;
    const std::set<std::string> on_path(path.begin(), path.end());
    std::set<ValueId> touched;
    follows_.resize(nodes_.size());
    for (size_t place = anchor_; place < nodes_.size(); ++place) {
      const Node& node = node_at(place);
      follows_[place] =
          place == anchor_ || std::ranges::any_of(reads_of(*graph_, node),
                                                  [&](ValueId id) { return touched.contains(id); });
      if (!follows_[place]) continue;
      touched.insert(node.outputs.begin(), node.outputs.end());
      ValueIds results;
      for (size_t index = 0; index < node.outputs.size() && !node.implied; ++index) {
        const ValueId id = node.outputs[index];
        if (id == no_value || (failure_->recording != nullptr && !is_recorded(id))) continue;
        const bool is_own = place == anchor_ && node.control == Control::none &&
                            index < std::max<size_t>(node.first_scratch_output, 1);
        if (is_own || on_path.contains(graph_->values[id].name)) results.push_back(id);
      }
      if (!results.empty()) ends_.push_back(results);
    }
  }

  // Whether the op that gives a value goes into the excerpt, or the value itself does.
  bool joins(ValueId id, size_t start) const {
    const NodeId producer = graph_->values[id].producer;
    if (!places_.contains(producer) || failure_->program->given(id) != nullptr) return false;
    const size_t place = places_.at(producer);
    // What ONNX implies cannot be written, and what TensorFlow does cannot be cut.
    if (node_at(place).implied && graph_->framework == Framework::onnx) return false;
    if (place == anchor_ || node_at(place).implied) return true;
    if (node_at(place).is_random() || failure_->program->is_gradient_seed(id)) return false;
    if (failure_->recording != nullptr && !is_recorded(id)) return true;
    return follows_[place] || (start < anchor_ && place >= start);
  }

  std::optional<Reproducer> build(size_t start, const ValueIds& outputs) const {
    Reproducer reproducer;
    Excerpt& excerpt = reproducer.excerpt;
    std::set<size_t> places{places_.at(graph_->values[outputs[0]].producer)};
    std::set<ValueId> outside;
    // Going backwards, each step adds only earlier ones.
    for (auto place = places.end(); place != places.begin();) {
      for (const ValueId id : reads_of(*graph_, node_at(*--place))) {
        joins(id, start) ? void(places.insert(places_.at(graph_->values[id].producer)))
                         : void(outside.insert(id));
      }
    }
    for (const size_t place : places) {
      excerpt.nodes.push_back(nodes_[place]);
      for (const ValueId id : node_at(place).outputs) {
        if (is_recorded(id)) reproducer.recorded[id] = failure_->recording->at(id);
      }
    }
    for (const ValueId id : outputs) excerpt.outputs[id] = std::nullopt;
    if (!gather(places, outside, excerpt)) return std::nullopt;
    return reproducer;
  }

  // False if a value is no plain tensor.
  bool gather(const std::set<size_t>& places, std::set<ValueId> wanted, Excerpt& excerpt) const {
    const Program& program = *failure_->program;
    std::erase_if(wanted, [&](ValueId id) {
      const Value& value = graph_->values[id];
      if (id == graph_->random_key || !value.foreign_type.empty()) return true;
      const Array* known = is_recorded(id) ? &failure_->recording->at(id) : program.given(id);
      if (known == nullptr || (program.is_gradient_seed(id) && program.loss_scale() != 1))
        return false;
      const bool is_constant = value.constant && !program.feeds().contains(id);
      (is_constant ? excerpt.constants : excerpt.inputs)[id] = convert_array(*known, value.dtype);
      return true;
    });
    return replay(places, std::move(wanted), excerpt);
  }

  // Runs the model until the steps have read all that is wanted.
  bool replay(const std::set<size_t>& places, std::set<ValueId> wanted, Excerpt& excerpt) const {
    Interpreter interpreter(*failure_->program);
    bool is_plain = true;
    const auto has_all = [&] {
      const Ints position = interpreter.position();
      if (position.size() != frame_.size() + 1 ||
          !std::ranges::equal(frame_, std::span(position).first(frame_.size())) ||
          !places.contains(position.back()))
        return wanted.empty();
      for (const ValueId id : reads_of(*graph_, node_at(position.back()))) {
        if (wanted.erase(id) == 0) continue;
        const Tensor x = interpreter.value(id, *failure_->mode.backend);
        is_plain = x && !x.list();
        if (!is_plain) return true;
        excerpt.inputs[id] = convert_array(x.download(), graph_->values[id].dtype);
      }
      return wanted.empty();
    };
    drive(*failure_->monitor, interpreter, failure_->mode, {.until = has_all});
    return is_plain && wanted.empty();
  }

  const Failure* failure_;
  const Graph* graph_;
  size_t anchor_;
  Ints frame_;
  std::vector<NodeId> nodes_;
  std::map<NodeId, size_t> places_;
  std::vector<bool> follows_;
  std::vector<ValueIds> ends_;
};

// An input is at fault, and its first reader stands for it.
Ints position_of_reader(const Failure& failure) {
  const Graph& graph = failure.program->graph();
  const Culprit& culprit = failure.site->culprit;
  const ValueId next =
      culprit.path.size() > 1 ? graph.find(culprit.path[1]).value_or(no_value) : no_value;
  const auto& steps = failure.program->main().instructions;
  const auto reader = std::ranges::find(
      steps, next == no_value ? no_node : graph.values[next].producer, &Instruction::node);
  return reader == steps.end() ? Ints() : Ints{0, reader - steps.begin()};
}

}  // namespace

std::optional<Reproducer> find_fewest_ops(const Failure& failure, const Reproduces& reproduces) {
  Ints position =
      failure.site->position.empty() ? position_of_reader(failure) : failure.site->position;
  // From the innermost loop or branch outwards.
  for (; !position.empty(); position.resize(position.size() - 2)) {
    const Schedule* schedule = &failure.program->main();
    for (size_t at = 1; at + 2 < position.size(); at += 2) {
      const Instruction& owner = schedule->instructions[position[at]];
      schedule = &owner.regions[std::min<size_t>(position[at + 1], owner.regions.size() - 1)];
    }
    if (position.back() >= std::ssize(schedule->instructions)) continue;
    if (auto found = RegionSlice(failure, *schedule, position).search(reproduces)) return found;
  }
  return std::nullopt;
}

}  // namespace opdiff
