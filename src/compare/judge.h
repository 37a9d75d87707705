#pragma once

#include <vector>

#include "compare/first_pass.h"

namespace opdiff {

// A sequence is judged as its items, end to end.
Tensor end_to_end(const Tensor& x, Backend& backend);

// One tensor, by the rules for an output. The candidate may be absent.
OutputReport judge_output(const RunContext& context, const FirstPass& first_pass, ValueId id,
                          Tensor reference, Tensor candidate);

// The outputs of a run, against those of the reference. A candidate that did not finish
// has an infinite drift. Outputs that the reference could not compute are left out, and the last
// tensors before the ops that could not run stand in for them.
std::vector<OutputReport> judge_outputs(const RunContext& context, const FirstPass& first_pass,
                                        const Interpreter& expected, const Interpreter& candidate);

double worst_drift(const std::vector<OutputReport>& outputs);

// The drift of the output that is worst against its own tolerance, as if that were `tolerance`.
double relative_drift(const std::vector<OutputReport>& outputs, double tolerance);

}  // namespace opdiff
