#pragma once

#include "cli/options.h"
#include "cli/samples.h"
#include "exec/generated_inputs.h"
#include "exec/recording.h"

namespace opdiff::cli {

struct PreparedSample {
  Program program;
  // Each output under each name that it was asked for by.
  std::vector<std::pair<std::string, ValueId>> output_names;
  std::vector<fact::GivenTensor> unmatched;
  std::vector<fact::Note> notes;
  Generated generated;
  std::optional<Recording> recording;
};

GivenShapes shapes_of(const Graph& graph, const RunOptions& options);

// The files that these options name.
std::vector<std::string> sources_of(const GraphOptions& options,
                                    const std::vector<std::string>& recorded = {});

// Picks the outputs and reads the inputs.
PreparedSample cut_program(const Graph& graph, const GraphOptions& options, const Sample& sample);

// The same, and then makes it fit to run: it refuses a malformed node, and generates what has no
// data or else reads the recording. `backend` runs the variables' initializers.
PreparedSample load_program(const Graph& graph, const RunOptions& options, const Sample& sample,
                            Backend& backend, int64_t most_bytes);

}  // namespace opdiff::cli
