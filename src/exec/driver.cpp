#include "exec/driver.h"

#include <compare>

#include "core/error.h"
#include "core/file_mapping.h"

namespace opdiff {
namespace {

using PairedHooks = Hooks<void(PairedStep&)>;

bool is_over(const Side& side) {
  return side.interpreter == nullptr || side.ending || side.interpreter->done();
}

// Less if only the reference takes the next step, and greater if only the target does.
std::strong_ordering whose_turn(const Side& reference, const Side& target) {
  if (is_over(target)) return std::strong_ordering::less;
  return reference.interpreter->position() <=> target.interpreter->position();
}

std::optional<OpResult> evaluate_side(Side& side, const PairedHooks& hooks) {
  const auto end = [&](const Error& error) {
    side.ending = {error.what(), std::current_exception()};
  };
  try {
    return hooks.evaluate ? hooks.evaluate(*side.interpreter, side.mode)
                          : side.interpreter->evaluate(side.mode);
  } catch (const OpError& error) {
    end(error);
  } catch (const EndlessLoop& error) {
    end(error);
  } catch (const UnsupportedError& error) {
    end(error);
  }
  return std::nullopt;
}

bool has_failed(const Side& reference, const Side& target, Parting parting) {
  return reference.ending || (target.ending && parting == Parting::ends_run);
}

void commit(const std::optional<OpResult>& result, const Side& side) {
  if (result) side.interpreter->commit(*result);
}

// So the memory follows the largest layer, and not the model. A loop would read a small weight in
// again on every trip.
void release_files(const Interpreter& interpreter, const Node& node, const Recording* recording) {
  const auto release = [&](const Array& array) {
    const int64_t bytes = array.bytes();
    if (bytes >= 1 << 24 || (bytes >= 1 << 16 && interpreter.iterations().empty()))
      release_pages(array.data, bytes);
  };
  for (const ValueIds* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      if (id == no_value) continue;
      if (const Array* given = interpreter.program().given(id)) release(*given);
      if (recording != nullptr && recording->contains(id)) release(recording->at(id));
    }
  }
}

}  // namespace

void drive(Monitor& monitor, Side& reference, Side& target, Parting parting,
           const PairedHooks& hooks) {
  const auto must_end = [&] { return has_failed(reference, target, parting); };
  while (!must_end() && !(is_over(reference) && is_over(target)) &&
         !(hooks.until && hooks.until())) {
    const std::strong_ordering turn = whose_turn(reference, target);
    if (std::is_neq(turn) && parting == Parting::ends_run) return;
    const Interpreter& behind = *(std::is_lteq(turn) ? reference : target).interpreter;
    const Program& program = behind.program();
    monitor.show_progress(behind.progress(), std::ssize(program.main().instructions));
    PairedStep step{behind.next()};
    monitor.run_op(program.graph().nodes[step.node], [&] {
      if (std::is_lteq(turn)) step.reference = evaluate_side(reference, hooks);
      if (std::is_gteq(turn) && !must_end()) step.target = evaluate_side(target, hooks);
      if (must_end()) return;
      if (hooks.visit) hooks.visit(step);
      commit(step.reference, reference);
      commit(step.target, target);
    });
    release_files(behind, program.graph().nodes[step.node], target.mode.recording);
  }
}

Ending drive(Monitor& monitor, Interpreter& interpreter, const ExecutionMode& mode,
             const Hooks<void(OpResult&)>& hooks) {
  Side only{&interpreter, mode};
  Side absent{nullptr, mode};
  const auto visit = [&](PairedStep& step) {
    if (hooks.visit && step.reference) hooks.visit(*step.reference);
  };
  drive(monitor, only, absent, Parting::catches_up, {hooks.until, hooks.evaluate, visit});
  return only.ending;
}

}  // namespace opdiff
