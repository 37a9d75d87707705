#pragma once

// From the tensors that a user's runtime dumped to the graph's values.

#include <span>

#include "exec/feeds.h"

namespace opdiff {

// Results of ops in the main region. Floats keep the type that they were dumped in.
using Recording = std::map<ValueId, Array>;

struct MatchedRecording {
  Recording tensors;
  std::vector<fact::Note> notes;
};

// Also feeds the program those of its inputs that only the files hold. Throws InputError if no
// tensor is the result of an op that runs, or if the files show that the run had other inputs.
MatchedRecording match_recording(Program& program, std::span<const TensorFile> files);

// Has both sides take the recording's word where opdiff cannot compute: after an op that it lacks,
// and after one that draws random numbers.
void adopt_what_cannot_run(Program& program, const Recording& recording);

}  // namespace opdiff
