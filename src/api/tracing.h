#pragma once

#include "api/inputs/prepared_sample.h"
#include "explain/diagnose.h"
#include "tools/trace/writer.h"

namespace opdiff::api {

// Starts a sample in the trace, and sets the observers that write the tensors which `patterns`,
// the values of --trace-tensors, ask for. Throws InputError if a pattern matches nothing.
void trace_sample(trace::Writer& writer, const std::vector<std::string>& patterns,
                  const std::string& name, const PreparedSample& prepared, Taps& taps);

}  // namespace opdiff::api
