#pragma once

#include "reference/host/host_backend.h"

namespace opdiff {

// The side that the target is judged against: the host's kernels on FP64 words.
class ReferenceBackend final : public host::HostBackend {
 public:
  using HostBackend::HostBackend;

  DType real() const override { return DType::f64; }
};

}  // namespace opdiff
