#pragma once

// Where real runtimes' 16-bit kernels round inside an op. docs/reference/kernels.md lists the rows.

#include <span>
#include <string_view>

#include "policy/plan.h"

namespace opdiff {

struct KernelRow {
  Kernels runtime;
  InnerValues holds;
  OpKind kind;             // the ops that it is about: those of this kind,
  std::string_view types;  // or of these types, with spaces between them
  std::string_view versions;
  std::string_view source;
};

std::span<const KernelRow> kernel_rows();

// Null if that runtime computes the op in FP32 and rounds once, as far as is known.
const KernelRow* kernel_for(Kernels runtime, const Node& node, const OpNumerics& numerics);

OpNumerics following(const KernelRow& row, OpNumerics numerics);

void follow_kernels(Kernels runtime, const Program& program, Plan& plan);

// The runtimes that could run a graph of this framework.
std::vector<Kernels> runtimes_for(Framework framework);

}  // namespace opdiff
