#include "explain/weak_kernels.h"

#include "compare/judge.h"
#include "policy/kernels.h"

namespace opdiff {
namespace {

// The op whose kernel departs most from the target, if that is more than a few roundings.
NodeId likeliest_weak(const RunContext& context, const FirstPass& first_pass, Kernels runtime) {
  NodeId weakest = no_node;
  double largest = 0;
  for (const NodeId id : context.program->nodes()) {
    const std::map<Kernels, double>& drifts = first_pass.kernels[id].kernel_drifts;
    const auto found = drifts.find(runtime);
    if (found == drifts.end()) continue;
    const Format format = context.target.numerics(id).label.value_or(Format::fp32);
    const double ordinary = std::min(4 * traits(format).unit_roundoff(), context.tolerance / 4);
    if (found->second <= std::max(largest, ordinary)) continue;
    weakest = id;
    largest = found->second;
  }
  return weakest;
}

}  // namespace

std::optional<fact::WeakKernel> find_weak_kernel(const RunContext& context,
                                                 const FirstPass& first_pass) {
  for (const Kernels runtime : runtimes_for(context.graph().framework)) {
    const NodeId id = likeliest_weak(context, first_pass, runtime);
    if (id == no_node) continue;
    const StageTimer timer(*context.monitor, Stage::kernel_trial);
    Plan plan = *context.target.plan;
    follow_kernels(runtime, *context.program, plan);
    RunContext trial = context;
    trial.target.plan = &plan;
    Interpreter target(*context.program);
    double drift = infinite_drift;
    if (trial.finish(target, trial.target)) {
      const auto outputs = judge_outputs(trial, first_pass, first_pass.reference, target);
      if (std::ranges::all_of(outputs, &OutputReport::is_sound)) continue;
      drift = worst_drift(outputs);
    }
    const KernelRow& row = *kernel_for(runtime, context.node(id), plan[id]);
    return fact::WeakKernel{
        context.op_name(id),      runtime, row.holds, plan[id].arithmetic.inner_format, drift,
        std::string(row.versions)};
  }
  return {};
}

}  // namespace opdiff
