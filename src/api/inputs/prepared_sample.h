#pragma once

#include "api/inputs/samples.h"
#include "exec/generated_inputs.h"
#include "exec/recording.h"
#include "opdiff/options.h"

namespace opdiff::api {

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

// Picks the outputs and reads the inputs.
PreparedSample cut_program(const Graph& graph, const RunOptions& options, const Sample& sample);

// The same, and then makes it fit to run: it refuses a malformed node, and generates what has no
// data or else reads the recording. `backend` runs the variables' initializers.
PreparedSample prepare_sample(const Graph& graph, const std::string& model_name,
                              const RunOptions& options, const Sample& sample, Backend& backend,
                              int64_t most_bytes);

}  // namespace opdiff::api
