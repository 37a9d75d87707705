#include "tensor/inner_values.h"

#include <cmath>

#include "tensor/bounding.h"
#include "tensor/primitives.h"

namespace opdiff {
namespace {

void note_size(const Tensor& x, double& largest) {
  if (x.size() == 0) return;
  const Tensor sizes = reshape(unary(Unary::abs, x), {x.size()});
  largest = std::fmax(largest, reduce_axis(Reduce::maximum, sizes, 0).download().at<double>(0));
}

}  // namespace

Tensor kernel_value(InnerValues kind, const Tensor& x) {
  const Arithmetic& how = x.backend().arithmetic();
  if (how.inner != kind || !is_float(x.dtype())) return x;
  if (how.largest_inner != nullptr) note_size(x, *how.largest_inner);
  return round_to({how.inner_format, how.overflows, how.underflows}, x).tensor;
}

bool has_narrow_steps(const Backend& backend) {
  const auto* bounds = dynamic_cast<const BoundingBackend*>(&backend);
  if (bounds == nullptr) return holds_narrow(backend, InnerValues::steps);
  return std::min(bounds->format_of_steps(), backend.arithmetic().inner_format) < Format::tf32;
}

Tensor in_wide_steps(Backend& backend, const std::function<Tensor()>& steps) {
  if (!has_narrow_steps(backend)) return steps();
  auto* bounds = dynamic_cast<BoundingBackend*>(&backend);
  const Format own_steps = bounds != nullptr ? bounds->format_of_steps() : Format::fp32;
  const auto work_in = [&](const Arithmetic& arithmetic, Format format) {
    backend.set_arithmetic(arithmetic);
    if (bounds != nullptr) bounds->set_working_formats(format, bounds->format_of_sums());
  };
  const Arithmetic own = backend.arithmetic();
  // If the steps throw, the next op sets both anew.
  work_in({own.operands, own.accumulator}, Format::fp32);
  Tensor result = steps();
  work_in(own, own_steps);
  return result;
}

Tensor narrow_running_sum(const Tensor& lines) {
  const InnerValues kind = lines.backend().arithmetic().inner;
  const bool applies = kind == InnerValues::running_sum ||
                       (kind == InnerValues::outer_running_sum && lines.size(2) > 1);
  if (!applies || !is_float(lines.dtype()) || lines.size() == 0) return {};
  Tensor sums = clone(lines);
  Tensor total = entry(lines, 1, 0);
  for (int64_t term = 1; term < lines.size(1); ++term) {
    total = kernel_value(kind, binary(Binary::add, total, entry(lines, 1, term)));
    copy_into(entry(sums, 1, term), total);
  }
  return sums;
}

Tensor narrow_scattered_sum(const Tensor& x, IntSpan indices, const Tensor& updates) {
  const Arithmetic& how = x.backend().arithmetic();
  if (how.inner != InnerValues::scattered_sum || !is_float(x.dtype())) return {};
  // No primitive rounds between its terms, so the host adds them.
  const Rounder<double> round({how.inner_format, how.overflows, how.underflows});
  std::vector<double> sums = x.download().values<double>();
  const Array terms = updates.download();
  const int64_t width = x.size(1);
  for (int64_t at = 0; at < terms.size(); ++at) {
    double& sum = sums[indices[at / width] * width + at % width];
    sum = round(sum + terms.at<double>(at));
  }
  return cast({x.backend(), make_array(x.shape(), std::move(sums))}, x.dtype());
}

}  // namespace opdiff
