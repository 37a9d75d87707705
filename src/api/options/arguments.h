#pragma once

// From options back to what a reader can type.

#include <string>
#include <vector>

#include "opdiff/options.h"

namespace opdiff::api {

using Arguments = std::vector<Argument>;

// Those of the options that bear on the verdict, and so go into a capture.
Arguments verdict_arguments(const RunOptions& options);
// `flags` has spaces between them.
Arguments without(Arguments arguments, std::string_view flags);
// With the change's flags in place of any that they replace.
Arguments with_change(Arguments arguments, const OptionChange& change);
// The words after `opdiff`; none for no arguments.
std::vector<std::string> run_command(const Arguments& arguments);

// NAME=PATH, PATH, or the label.
std::string spelled(const TensorSource& source);

}  // namespace opdiff::api
