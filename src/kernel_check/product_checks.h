#pragma once

// Products on the shapes that have broken libraries. The operands are small integers, so there is
// one right answer in every precision and in any order of summing.

#include "observe/run_context.h"
#include "opdiff/doctor_report.h"
#include "tensor/backend.h"

namespace opdiff {

// In FP32 and FP64.
void check_cpu(Backend& backend, DoctorReport& report, Monitor& monitor);

// In every precision. It also finds out when TF32 is in use.
void check_gpu(Backend& backend, DoctorReport& report, Monitor& monitor);

}  // namespace opdiff
