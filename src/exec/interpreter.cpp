#include "exec/interpreter.h"

#include <algorithm>

#include "core/hash.h"
#include "tensor/primitives.h"

namespace opdiff {
namespace {

// Where a Loop's inputs lie. Its body takes the iteration in place of the trip count.
constexpr size_t trip_count = 0;
constexpr size_t condition = 1;
constexpr size_t first_carried = 2;

Tensor stacked(Backend& backend, const Tensors& parts, const Value& declared, Stacking how) {
  if (std::ranges::any_of(parts, std::logical_not())) return {};
  if (how.as_list) return list_holding(backend, declared.dtype, parts);
  if (parts.empty()) {
    Shape shape{0};
    for (const Dimension& size : declared.shape.value_or(Dimensions())) {
      shape.push_back(size.size.value_or(0));
    }
    const Tensor empty(backend, declared.dtype, shape);
    return widened(backend, declared.shape ? move_axis(empty, 0, how.axis) : empty);
  }
  // After a change of sides the earlier parts are narrower than the later ones.
  const DType type = widened(backend, parts.back()).dtype();
  Tensors uniform;
  for (const Tensor& part : parts) uniform.push_back(cast(moved_to(backend, part), type));
  if (how.reversed) std::ranges::reverse(uniform);
  return stack(uniform, how.axis);
}

// Whether only its trip count can end a Loop that has begun.
bool never_breaks(const Graph& graph, const Node& loop) {
  if (loop.inputs[trip_count] != no_value && loop.inputs[condition] == no_value) return true;
  const Region& body = loop.regions.front();
  ValueId verdict = body.outputs.front();
  for (NodeId id = graph.values[verdict].producer; id != no_node;
       id = graph.values[verdict].producer) {
    const Node& node = graph.nodes[id];
    if (node.kind != OpKind::identity || node.inputs.empty() || node.inputs[0] == no_value)
      return false;
    verdict = node.inputs[0];
  }
  return verdict == body.inputs[condition];
}

Tensor uploaded(Backend& backend, const Array& array) {
  if (!array.items) return {backend, array};
  Tensors items;
  for (const Array& item : *array.items) items.emplace_back(backend, item);
  return list_holding(backend, array.dtype, items);
}

}  // namespace

Interpreter::Interpreter(const Program& program) : program_(&program), frames_{{&program.main()}} {}

const Instruction& Interpreter::instruction() const {
  const Frame& frame = frames_.back();
  return at_end() ? *frame.owner : frame.schedule->instructions[frame.next];
}

Interpreter::Phase Interpreter::phase() const {
  const Control control = node().control;
  if (control == Control::none) return Phase::compute;
  const bool over = at_end() && (control == Control::branch || frames_.back().finished);
  return over ? Phase::leave : Phase::steer;
}

Ints Interpreter::position() const {
  Ints position;
  for (const Frame& frame : frames_) {
    position.insert(position.end(), {frame.turn, static_cast<int64_t>(frame.next)});
  }
  // Sides that took different paths meet again here.
  if (!done() && phase() == Phase::leave) {
    std::fill(position.end() - 2, position.end(), INT64_MAX);
  }
  return position;
}

Ints Interpreter::iterations() const {
  Ints counts;
  for (const Frame& frame : std::span(frames_).subspan(1)) {
    const bool inside = frame.next < frame.schedule->instructions.size();
    if (inside && program_->graph().nodes[frame.owner->node].control == Control::loop) {
      counts.push_back(frame.turn);
    }
  }
  return counts;
}

Tensor Interpreter::value(ValueId id, Backend& backend) const {
  if (id == no_value) return {};
  if (id == program_->graph().random_key) {
    uint64_t key = program_->random_seed();
    for (const int64_t count : iterations()) key = mix(key, count);
    return index_tensor(backend, {}, {static_cast<int64_t>(key)});
  }
  Tensor x;
  if (const Array* given = program_->given(id)) {
    x = uploaded(backend, *given);
  } else if (const auto found = values_.find(id); found != values_.end()) {
    x = found->second;
  }
  if (!x || program_->loss_scale() == 1 || !program_->is_gradient_seed(id)) return x;
  x = widened(backend, x);
  return binary(Binary::multiply, x, scalar_like(x, program_->loss_scale()));
}

// At the end of an iteration they are laid out like the Loop's own, with the stacked ones after.
ValueIds Interpreter::input_ids() const {
  const Node& current = node();
  if (!at_end()) return current.inputs;
  ValueIds ids = frames_.back().region->outputs;
  if (current.control == Control::branch) return ids;
  ids.insert(ids.begin(), current.inputs[trip_count]);
  // The specification makes a Loop with a trip count and no condition a plain for loop.
  if (current.inputs[trip_count] != no_value && current.inputs[condition] == no_value) {
    ids[condition] = no_value;
  }
  return ids;
}

Tensors Interpreter::inputs(Backend& backend) const {
  if (at_end() && frames_.back().finished) return frames_.back().carried;
  Tensors tensors;
  for (const ValueId id : input_ids()) tensors.push_back(value(id, backend));
  return tensors;
}

int64_t Interpreter::bytes_held() const {
  int64_t bytes = 0;
  for (const auto& [id, x] : values_) bytes += x ? x.size() * size_of(x.stored().dtype()) : 0;
  return bytes;
}

// Inside a loop or at the end of a branch, dead values are only handed on.
bool Interpreter::is_dead(const Tensors& inputs) const {
  if (at_end()) return false;
  const auto dead_guard = [&](ValueId id) {
    const auto found = values_.find(id);
    return found != values_.end() && found->second.is_dead();
  };
  if (std::ranges::any_of(node().guards, dead_guard)) return true;
  return node().merges ? std::ranges::all_of(inputs, &Tensor::is_dead)
                       : std::ranges::any_of(inputs, &Tensor::is_dead);
}

bool Interpreter::is_blocked(const Tensors& inputs) const {
  if (phase() == Phase::leave) return false;
  if (!node().unsupported.empty() || program_->abandoned().contains(next())) return true;
  const ValueIds ids = input_ids();
  const size_t needed = phase() == Phase::steer ? std::min(first_carried, ids.size()) : ids.size();
  for (size_t index = 0; index < needed; ++index) {
    const bool passed_over = node().merges && inputs[index].is_dead();
    if (ids[index] != no_value && !inputs[index] && !passed_over) return true;
  }
  // Its predicate could not be computed, so nothing tells whether it should run.
  return !at_end() && std::ranges::any_of(node().guards, [&](ValueId id) {
    const auto found = values_.find(id);
    return found != values_.end() && !found->second;
  });
}

OpResult Interpreter::evaluate(const ExecutionMode& mode) const {
  Backend& backend = *mode.backend;
  OpResult op_result{.inputs = inputs(backend)};
  op_result.dead = is_dead(op_result.inputs);
  op_result.skipped = op_result.dead || is_blocked(op_result.inputs);
  if (op_result.skipped) return op_result;
  switch (phase()) {
    case Phase::compute: op_result = compute(mode, std::move(op_result.inputs)); break;
    case Phase::steer: decide(mode, op_result); break;
    case Phase::leave: op_result.outputs = region_results(backend, op_result.inputs); break;
  }
  if (mode.recording != nullptr) take_recorded(mode, op_result);
  return op_result;
}

OpResult Interpreter::compute(const ExecutionMode& mode, Tensors inputs) const {
  const Recording* recording = mode.recording;
  const auto is_known = [&](ValueId id) { return id == no_value || recording->contains(id); };
  if (recording != nullptr && std::ranges::all_of(node().outputs, is_known))
    return {std::move(inputs), Tensors(node().outputs.size())};
  return evaluate_op(program_->graph(), node(),
                     recording != nullptr ? OpNumerics() : mode.numerics(next()), *mode.backend,
                     inputs);
}

void Interpreter::take_recorded(const ExecutionMode& mode, OpResult& op_result) const {
  const ValueIds& outputs = node().outputs;
  for (size_t index = 0; index < std::min(outputs.size(), op_result.outputs.size()); ++index) {
    const auto found = mode.recording->find(outputs[index]);
    Tensor& output = op_result.outputs[index];
    if (found == mode.recording->end() || output.is_dead() || output.list()) continue;
    const Tensor x(*mode.backend, found->second);
    output = x.dtype() == DType::f32 ? aligned(x) : widened(*mode.backend, x);
  }
}

void Interpreter::replace(ValueId id, Tensor tensor) {
  if (const auto found = values_.find(id); found != values_.end())
    found->second = std::move(tensor);
}

// For a Loop, the step's inputs become those of the next iteration.
void Interpreter::decide(const ExecutionMode& mode, OpResult& op_result) const {
  const Operands in(op_result.inputs);
  if (node().control == Control::branch) {
    op_result.choice = in.scalar<bool>(0) ? 0 : 1;
    return;
  }
  const int64_t iteration = at_end() ? frames_.back().turn + 1 : 0;
  const bool goes_on = (!in.has(trip_count) || iteration < in.scalar<int64_t>(trip_count)) &&
                       (!in.has(condition) || in.scalar<bool>(condition));
  if (goes_on && iteration >= mode.most_iterations) {
    throw EndlessLoop("it has not ended after {} iterations", iteration);
  }
  // The target's limit grows with the reference's loops, so only the reference can look ahead.
  if (goes_on && iteration == 0 && mode.plan == nullptr &&
      never_breaks(program_->graph(), node()) &&
      (!in.has(trip_count) || in.scalar<int64_t>(trip_count) > mode.most_iterations)) {
    throw EndlessLoop("it would not end within {} iterations", mode.most_iterations);
  }
  op_result.choice = goes_on ? 1 : 0;
  op_result.inputs[trip_count] = index_tensor(*mode.backend, {}, {iteration});
  if (!in.has(condition)) op_result.inputs[condition] = full(*mode.backend, DType::boolean, {}, 1);
}

Tensors Interpreter::region_results(Backend& backend, const Tensors& inputs) const {
  Tensors results;
  for (const Tensor& x : inputs) results.push_back(x ? widened(backend, x) : x);
  const Frame& frame = frames_.back();
  for (const Tensors& parts : frame.stacks) {
    const Value& declared = program_->graph().values[frame.region->outputs[results.size() + 1]];
    const size_t index = results.size() - inputs.size();
    results.push_back(
        stacked(backend, parts, declared,
                index < node().stackings.size() ? node().stackings[index] : Stacking()));
  }
  return results;
}

void Interpreter::commit(const OpResult& op_result) {
  if (phase() == Phase::steer && !op_result.skipped) return steer(op_result);
  if (op_result.skipped && !op_result.dead) {
    const ValueIds ids = input_ids();
    for (size_t index = 0; index < ids.size(); ++index) {
      const bool computed = op_result.inputs[index] && program_->given(ids[index]) == nullptr;
      if (computed && is_float(op_result.inputs[index].dtype()) && !op_result.inputs[index].list())
        stranded_[ids[index]] = op_result.inputs[index];
    }
  }
  finish_instruction(op_result);
}

void Interpreter::steer(const OpResult& op_result) {
  const Instruction& owner = instruction();
  const Node& current = node();
  if (current.control == Control::branch) {
    frames_.push_back({&owner.regions[op_result.choice], &owner, &current.regions[op_result.choice],
                       0, op_result.choice});
    return;
  }
  const Region& body = current.regions.front();
  const size_t passed = body.inputs.size();
  if (!at_end()) {
    frames_.push_back({&owner.regions.front(), &owner, &body, 0, -1});
    frames_.back().stacks.resize(body.outputs.size() + 1 - passed);
  }
  Frame& frame = frames_.back();
  for (size_t index = passed; index < op_result.inputs.size(); ++index) {
    frame.stacks[index - passed].push_back(op_result.inputs[index]);
  }
  ++frame.turn;
  frame.finished = op_result.choice == 0;
  frame.next = frame.finished ? frame.schedule->instructions.size() : 0;
  for (size_t index = 0; index < passed; ++index) {
    values_[body.inputs[index]] = op_result.inputs[index];
    if (frame.finished && index >= first_carried) frame.carried.push_back(op_result.inputs[index]);
  }
}

void Interpreter::finish_instruction(const OpResult& op_result) {
  const Instruction& finished = instruction();
  const ValueIds& outputs = node().outputs;
  if (at_end()) {
    const Region& region = *frames_.back().region;
    for (const ValueId id : region.inputs) values_.erase(id);
    for (const NodeId inner : region.nodes) {
      for (const ValueId id : program_->graph().nodes[inner].outputs) values_.erase(id);
    }
    frames_.pop_back();
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index] == no_value) continue;
    const Tensor nothing = op_result.dead ? Tensor::dead() : Tensor();
    values_[outputs[index]] = op_result.skipped ? nothing : op_result.outputs[index];
  }
  for (const ValueId id : finished.released) {
    if (!program_->is_pinned(id)) values_.erase(id);
  }
  ++frames_.back().next;
}

}  // namespace opdiff
