#pragma once

#include "verdict/experiment.h"

namespace opdiff {

struct Blame {
  Culprit culprit;
  NodeId node = no_node;  // none if an input is at fault
  NodeId magnifier = no_node;
  Ints position;            // of the machine; empty for an input
  Tensors results;          // the very ones that were outside the bound
  bool is_in_file = false;  // a conversion has done it, so no flag can undo it
};

// Names the machine's next step, and leaves its cause to be found.
Blame blame_at(const Experiment& experiment, const Machine& machine, const Step& step);

}  // namespace opdiff
