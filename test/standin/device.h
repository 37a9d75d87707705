#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <functional>
#include <string_view>

#include "test/standin/counts.h"

namespace standin {

// Whether OPDIFF_STANDIN_FAULT names this fault.
bool has_fault(std::string_view name);

// OPDIFF_STANDIN_CAPABILITY, as 75 for 7.5.
int capability();

// Whether these bytes lie within one allocation that has not been freed.
bool on_device(const void* data, size_t bytes);

// Work runs only when its stream is waited for, the latest that a GPU may do it. At any other time
// the host crashes on device memory, as it would on a real GPU's.
void enqueue(cudaStream_t stream, std::function<void()> work);

Counts& counts();

}  // namespace standin
