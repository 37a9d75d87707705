#pragma once

// The first pass: both sides in step, with statistics of every tensor.

#include <optional>
#include <string>
#include <vector>

#include "compare/parts/part_map.h"
#include "kernel_check/kernel_watch.h"
#include "observe/culprit_site.h"

namespace opdiff {

// A finding, at a step of the target.
struct Event {
  int64_t step;
  NodeId node;
  Finding finding;
  Ints position;  // of the interpreter
};

enum class Fate : uint8_t { not_reached, skipped, ran };

struct FirstPass {
  Interpreter reference;
  Interpreter target;
  PartMap parts;  // of the outputs
  int64_t target_steps = 0;
  int64_t longest_loop = 0;                // on the reference
  std::optional<fact::OpFailure> failure;  // why the target stopped at its last step, if it did
  std::vector<Event> events;
  std::vector<Fate> fates;            // for each node
  std::vector<TensorReport> tensors;  // for each value
  std::vector<bool> is_noise;         // for each value: zero but for the reference's rounding
  std::vector<KernelRecord> kernels;  // for each node
  std::optional<int64_t> first_drifting_step;
  std::optional<CulpritSite> first_drift;   // at that step
  std::optional<CulpritSite> wrong_result;  // the first op outside its bound
  int64_t wrong_step = 0;
  bool is_whole = true;  // false if a limit or a failed device ended it
};

// A node that neither side can go past: it needs too much, or asks for what opdiff lacks.
struct BlockedOp : std::exception {
  BlockedOp(NodeId node, fact::Omission why) : node(node), why(std::move(why)) {}
  NodeId node;
  fact::Omission why;
};

// An op fails on the reference, so the model or its input is at fault.
struct ReferenceFailure : OpError {
  explicit ReferenceFailure(fact::OpFailure found)
      : OpError("{} ({}): {}", found.op.name, found.op.type, found.error),
        failure(std::move(found)) {}
  fact::OpFailure failure;
};

// How far the target's loops may run before they count as failed.
constexpr int64_t runaway_limit(int64_t longest_loop) { return 1000 + 10 * longest_loop; }

// Throws BlockedOp or ReferenceFailure. If it is not whole, the monitor has the reason.
FirstPass run_first_pass(const RunContext& context);

}  // namespace opdiff
