#pragma once

#include "verdict/replayer.h"

namespace opdiff {

struct Blame {
  Culprit culprit;
  NodeId node = no_node;  // none if an input is at fault
  NodeId magnifier = no_node;
  Ints position;  // of the machine; empty for an input
};

// Finds out by experiment why the target's step harms the outputs.
Blame explain_step(const Experiment& experiment, const Survey& survey, Replayer& replayer,
                   int64_t step);

// The part of a blame that needs no experiment.
Blame blame_at(const Experiment& experiment, const Machine& machine, const Step& step);

}  // namespace opdiff
