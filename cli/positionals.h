#pragma once

#include <vector>

#include "opdiff/options.h"

namespace opdiff::cli {

// A shell's glob puts several files after one --inputs or --recorded. Gives each of those its flag,
// and leaves none but the model without one. Throws InputError.
void sort_out_positionals(std::vector<Argument>& arguments);

}  // namespace opdiff::cli
