#pragma once

#include <cstdint>
#include <string>

namespace opdiff::host {

// The machine's memory, or its container's if that is less.
int64_t machine_memory();

// The cores that this process may use.
int machine_threads();

std::string cpu_name();

// OpenBLAS's version, and the kernels that it picked.
std::string blas_name();

}  // namespace opdiff::host
