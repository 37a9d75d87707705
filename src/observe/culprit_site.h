#pragma once

#include "observe/run_context.h"

namespace opdiff {

struct CulpritSite {
  Culprit culprit;
  NodeId node = no_node;  // none if an input is at fault
  NodeId amplifier = no_node;
  Ints position;            // of the interpreter; empty for an input
  Tensors results;          // the very ones that were outside the bound
  bool is_in_file = false;  // a conversion has done it, so no flag can undo it
  NodeId named = no_node;   // of a span that ends by moving values, the last op that computes
};

// Names the interpreter's next step, and leaves its cause to be found.
CulpritSite site_at(const RunContext& context, const Interpreter& interpreter,
                    const OpResult& op_result);

}  // namespace opdiff
