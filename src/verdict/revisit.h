#pragma once

#include "verdict/blame.h"

namespace opdiff {

// Who else wants to see the culprit's tensors. Either may be null.
struct Onlookers {
  Observer tensors;  // its computed inputs and its results; with holes, the inputs of its span
  SceneObserver scene;
};

// Gives the culprit its closeups. Unless a finding has those and no one else is looking, both
// sides run again, as far as the culprit.
void revisit_culprit(const Experiment& experiment, const Recording* recording, Blame& blame,
                     const Onlookers& onlookers);

}  // namespace opdiff
