#pragma once

#include "opdiff/inspection.h"
#include "policy/plan.h"

namespace opdiff {

// `why` holds patterns like those of --keep-fp32. Throws InputError if one matches no op.
Inspection inspect(const Program& program, const Policy& policy,
                   const std::vector<std::string>& why);

}  // namespace opdiff
