#include "compare/parts/updates.h"

#include <cmath>

#include "tensor/primitives.h"

namespace opdiff {
namespace {

constexpr double tolerance_of_updates = 0.5;
// Of a variable's size: FP32 cannot store it much more finely.
constexpr double finest_update = 0x1p-20;

double norm_of(const Tensor& x) {
  double squares = 0;
  for (const double value : x.download().values<double>())
    squares += std::isfinite(value) ? value * value : 0;
  return std::sqrt(squares);
}

// The node that gives a variable's final value reads its first value too.
const Node* update_behind(const RunContext& context, ValueId id) {
  const NodeId producer = context.graph().values[id].producer;
  if (producer == no_node || !context.program->is_gradient(id)) return nullptr;
  const Node& node = context.node(producer);
  return node.implied && node.housekeeping ? &node : nullptr;
}

}  // namespace

void judge_updates(const RunContext& context, const ValueIds& ids, const Interpreter& expected,
                   std::vector<OutputReport>& reports) {
  Backend& backend = *context.reference.backend;
  std::map<size_t, double> sizes;
  double all_updates = 0;
  for (size_t at = 0; at < ids.size(); ++at) {
    const Node* update = update_behind(context, ids[at]);
    if (update == nullptr) continue;
    const Tensor after = widened(backend, expected.value(ids[at], backend));
    const Tensor before = expected.value(update->inputs[1], backend);
    sizes[at] = norm_of(after);
    if (!before || before.shape() != after.shape()) continue;
    all_updates =
        std::hypot(all_updates, norm_of(binary(Binary::subtract, after, widened(backend, before))));
  }
  for (const auto& [at, size] : sizes) {
    OutputReport& report = reports[at];
    report.tolerance = std::max(report.tolerance, tolerance_of_updates);
    const double measure = std::max(all_updates, finest_update * size);
    // Where the reference is all zeros, the drift is the plain error already.
    if (measure > 0) report.tensor.drift *= (size > 0 ? size : 1) / measure;
  }
}

}  // namespace opdiff
