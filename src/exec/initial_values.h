#pragma once

#include <optional>

#include "graph/program.h"

namespace opdiff {

// What a variable's own initializer gives, with the program's seed. None if it has none, or if that
// needs other data or an op that cannot run.
std::optional<Array> initial_value(const Program& program, ValueId variable, Backend& backend);

}  // namespace opdiff
