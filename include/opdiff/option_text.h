#pragma once

// Options as people type them, for the command line, Python's keywords and captures alike.

#include <map>
#include <string>
#include <vector>

#include "opdiff/options.h"
#include "opdiff/render.h"

namespace opdiff {

// All that the flags of one command can say.
struct Request {
  std::string model;
  LoadOptions loading;
  std::string reference;
  LoadOptions loading_reference;  // but for the checkpoint, which both models share
  RunOptions run;
  Resources resources;
  std::map<ReportFormat, std::string> reports;  // "-" stands for standard output

  std::string output;
  double headroom = FixOptions().headroom;
  std::vector<std::string> why;
};

// Applies a flag that takes a value, such as {"--dim", "batch=2"}. Throws InputError.
void apply_argument(Request& request, const Argument& argument);

// The words that a flag takes; none if it takes others too.
std::vector<std::string> choices_of(const std::string& flag);

// Loads the model, and the original into the options. Throws InputError.
Model load_models(Request& request);

}  // namespace opdiff
