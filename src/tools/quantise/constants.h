#pragma once

// The values of constants, as a model computes them and as files store them.

#include "exec/driver.h"
#include "graph/quantised.h"

namespace opdiff {

// Computes what a program makes of its constants alone.
class ConstantFolder {
 public:
  // All must outlive it.
  ConstantFolder(const Program& program, Backend& backend, Monitor& monitor);

  const Graph& graph() const { return program_->graph(); }
  Backend& backend() const { return *backend_; }
  bool is_constant(ValueId id) const { return id != no_value && constant_[id]; }
  // Absent if the value is not constant, or cannot be computed outside its loop or branch.
  Tensor value(ValueId id) const;

 private:
  const Program* program_;
  Backend* backend_;
  Monitor* monitor_;
  std::vector<bool> constant_;
};

// In FP32.
Tensor real_values(const StoredConstant& constant, Backend& backend);
// The scale of each of them.
Tensor scales_of(const StoredConstant& constant, Backend& backend);

// Codes of any type, as a constant holds them. Formats of a byte or less are packed.
Array stored_codes(const Tensor& codes, Format element);
// None for the elements that have a type of their own.
Encoding encoding_of(Format element);

}  // namespace opdiff
