#include "tools/quantise/files/constant_fit.h"

namespace opdiff {
namespace {

StoredConstant turned_over(StoredConstant constant, Backend& backend) {
  const auto turned = [&](const Array& array) {
    return array.shape.size() == 2 ? move_axis({backend, array}, 0, 1).download() : array;
  };
  constant.codes = turned(constant.codes);
  if (constant.encoding) constant.codes = packed(*constant.encoding, constant.codes);
  constant.scale = turned(constant.scale);
  if (constant.zero) constant.zero = turned(*constant.zero);
  constant.axis = 1 - constant.axis;
  return constant;
}

// A symmetric range leaves out the lowest integer.
bool is_at_end_of_range(const StoredConstant& constant, int64_t at) {
  const auto code = constant.codes.at<double>(at);
  if (constant.encoding)
    return code <= traits(*constant.encoding).lowest + 1 ||
           code == traits(*constant.encoding).largest;
  return visit(constant.codes.dtype, [&]<class T>(T) {
    // A tool may have found the last INT32 by way of FP32.
    const double slack = sizeof(T) < 4 ? 0 : 256;
    return code <= convert<double>(std::numeric_limits<T>::lowest()) + 1 + slack ||
           code >= convert<double>(std::numeric_limits<T>::max()) - slack;
  });
}

ConstantFit fit_as_it_lies(StoredConstant constant, const Tensor& original) {
  constant.shape = original.shape();
  const Array before = cast(original, DType::f32).download();
  const Array after = real_values(constant, original.backend()).download();
  const Array steps = scales_of(constant, original.backend()).download();
  const auto floats = [](const Array& x) { return reinterpret_cast<const float*>(x.data.get()); };
  // A float's steps grow with its values, and FP32 itself is coarser than the steps of an INT32.
  const double relative_step =
      is_small_float(constant.encoding)
          ? 2 * traits(constant.encoding.value_or(Format::fp32)).unit_roundoff()
          : 0x1p-20;

  ConstantFit fit;
  AlteredConstant altered{Cause::clipping, {"", before.shape, before.shape}};
  double worst = 0;
  const int64_t size = before.size();
  for (int64_t at = 0; at < size; ++at) {
    const double x = floats(before)[at];
    const double y = floats(after)[at];
    const double error = std::abs(y - x);
    fit.loss.add({.signal = x * x, .noise = error * error, .nonzero = x != 0 ? 1 : 0});
    if (x != 0 && y == 0) fit.loss.add({.flushing_noise = error * error, .flushed = 1});
    // Some tools put the largest value a whole step past the last code.
    if (error <= 1.01 * std::abs(floats(steps)[at]) + relative_step * std::abs(x)) continue;
    if (is_at_end_of_range(constant, at)) {
      fit.loss.add({.clipping_noise = error * error, .clipped = 1});
    } else {
      altered.cause = Cause::conversion;
    }
    if (altered.change.count++ > 0 && error <= worst) continue;
    worst = error;
    altered.change.worst = {unravel(at, before.shape), x, y};
  }
  if (altered.change.count > 0) fit.alteration = std::move(altered);
  fit.constant = std::move(constant);
  return fit;
}

}  // namespace

std::optional<ConstantFit> fit_constant(StoredConstant constant, const Tensor& original) {
  if (!original || original.size() != constant.codes.size()) return std::nullopt;
  const Shape shape = constant.codes.shape;
  const bool may_be_turned = shape.size() == 2 && original.shape() == Shape{shape[1], shape[0]};
  if (!may_be_turned) return fit_as_it_lies(std::move(constant), original);
  std::optional<ConstantFit> straight;
  if (shape[0] == shape[1]) {
    straight = fit_as_it_lies(constant, original);
    if (!straight->alteration) return straight;
  }
  ConstantFit turned =
      fit_as_it_lies(turned_over(std::move(constant), original.backend()), original);
  if (straight && straight->loss.noise <= turned.loss.noise) return straight;
  return turned;
}

}  // namespace opdiff
