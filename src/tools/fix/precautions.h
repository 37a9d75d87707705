#pragma once

// The ops that stay in FP32 for what other inputs or a real kernel would do, which no trial shows.

#include "tools/fix/trials.h"

namespace opdiff {

using Precautions = std::map<NodeId, fact::Precaution>;

// The arithmetic that ends in an index or a count, and ops with a weak 16-bit kernel.
Precautions precautions_for(const Trials& trials, Format format);

// Which layer of a network meets its largest values depends on the input: in flan-t5-small, one
// layer's go from 880 to 65,000 with the sentence. So these are the ops, among `candidates`, that
// do in another layer what one of `large` does, on values that such a surge could take too far.
Precautions in_other_layers(const Trials& trials, Format format, const NodeSet& large,
                            const NodeSet& candidates);

// The same for the ops that do one job in different layers.
std::string job_of(const Node& node);

}  // namespace opdiff
