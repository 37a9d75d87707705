#include "verdict/bound.h"

#include <algorithm>
#include <cmath>

#include "backend/primitives.h"
#include "core/text.h"

namespace opdiff {
namespace {

// An FP32 product is off by about 1e-7 in norm, and a TF32 one by about 3e-4.
constexpr double suspicious_error = 2e-5;

// Integers are subtracted before they become doubles, which have fewer digits.
template <class T>
double error_over_bound(T got, T expected, T radius) {
  if (got == expected || (scalar::is_nan(got) && scalar::is_nan(expected))) return 0;
  if (radius >= std::numeric_limits<T>::max()) return 0;
  const auto error = static_cast<double>(std::abs(static_cast<long double>(got) - expected));
  return std::isfinite(error) && radius > 0 ? error / static_cast<double>(radius) : infinite_drift;
}

template <class T>
void measure(const Array& got, const Array& expected, const Array& radii, Fit& fit) {
  const auto elements = [](const Array& x) { return reinterpret_cast<const T*>(x.data.get()); };
  const T* x = elements(got);
  const T* y = elements(expected);
  const T* radius = elements(radii);
  double error = 0;
  double norm = 0;
  double largest = 0;
  for (int64_t at = 0; at < fit.size; ++at) {
    const double ratio = error_over_bound(x[at], y[at], radius[at]);
    if (ratio > 1 && fit.outside++ == 0) fit.first = at;
    if (ratio > 1 && scalar::is_nan(x[at])) ++fit.nan;
    if (ratio > fit.ratio) fit.worst = at;
    fit.ratio = std::max(fit.ratio, ratio);
    const auto right = static_cast<double>(y[at]);
    const double difference = static_cast<double>(x[at]) - right;
    if (!std::isfinite(difference)) continue;
    largest = std::max(largest, std::abs(right));
    error += difference * difference;
    norm += right * right;
  }
  if (norm == 0) return;
  fit.relative_error = std::sqrt(error / norm);
  fit.unbounded = std::count_if(radius, radius + fit.size,
                                [&](T reach) { return static_cast<double>(reach) > largest; });
}

class Checker {
 public:
  Checker(const Experiment& experiment, const Machine& machine, const Step& step)
      : experiment_(&experiment),
        node_(&experiment.node(machine.next())),
        step_(&step),
        // The op's own conversions are under test too, so it starts from what it was handed.
        inputs_(machine.inputs(*experiment.bounds)) {}

  // Of the worst output.
  Fit fit_as(const Precision& precision) const {
    BoundingBackend& bounds = *experiment_->bounds;
    const bool doubles = std::ranges::any_of(
        step_->outputs, [](const Tensor& x) { return x && x.dtype() == DType::f64; });
    bounds.set_working_format(doubles ? Format::fp64 : Format::fp32);
    const Tensors expected =
        evaluate_op(experiment_->graph(), *node_, precision, bounds, inputs_).outputs;
    std::optional<Fit> worst;
    for (size_t index = 0; index < expected.size(); ++index) {
      if (!expected[index]) continue;
      const Fit fit = fit_to_bound(bounds, expected[index], step_->outputs[index]);
      if (!worst || fit.ratio > worst->ratio) worst = fit;
    }
    return worst.value_or(Fit());
  }

  bool multiplies() const { return node_->role == Role::product || node_->role == Role::recurrent; }

  // A lower precision than stated, under which it would be inside.
  std::string explanation(const Precision& stated) const {
    if (!multiplies() && node_->role != Role::sum) return {};
    for (const Format operands : {Format::tf32, Format::bf16}) {
      if (!multiplies() || stated.arithmetic.operands != Format::fp32) break;
      if (fit_as(with_operands(stated, operands)).ratio <= 1) {
        return fmt::format(". It fits {} operands, which were not asked for",
                           uppercase(name_of(operands)));
      }
    }
    Precision lower = stated;
    lower.arithmetic.accumulator = Format::fp16;
    // That bound is so wide that the error must also be small to count as a fit.
    const Fit fit = fit_as(lower);
    const bool fits = fit.ratio <= 1 && fit.nan == 0 && fit.relative_error < 0.5;
    return fits ? ". It fits a 16-bit accumulator, which was not asked for" : "";
  }

  static Precision with_operands(Precision precision, Format operands) {
    precision.arithmetic.operands = operands;
    return precision;
  }

 private:
  const Experiment* experiment_;
  const Node* node_;
  const Step* step_;
  Tensors inputs_;
};

std::string describe(const Fit& fit, bool multiplies) {
  if (fit.outside == 0) return fmt::format("its result should have shape {}", to_string(fit.shape));
  std::string where = fmt::format("the first at {}", to_string(unravel(fit.first, fit.shape)));
  if (fit.first > 0 && fit.outside == fit.size - fit.first && fit.outside > 1) {
    const int64_t matrix =
        fit.shape.size() > 2 ? element_count(IntSpan(fit.shape).last(2)) : fit.size;
    where = multiplies && fit.first % matrix == 0
                ? fmt::format("all from product {} on", fit.first / matrix)
                : fmt::format("all from {} on", to_string(unravel(fit.first, fit.shape)));
  }
  const std::string text =
      fmt::format("{} of {} {} outside the rounding-error bound, {}", fit.outside,
                  counted(fit.size, "result"), fit.outside == 1 ? "is" : "are", where);
  if (multiplies && fit.nan == fit.outside) return text + ". They are NaN, as if never written";
  return fmt::format("{}. At {} it gives {:.7g} for {:.7g}, and the bound is {}", text,
                     to_string(unravel(fit.worst, fit.shape)), fit.got, fit.expected,
                     number(fit.radius));
}

}  // namespace

Fit fit_to_bound(BoundingBackend& bounds, const Tensor& expected, const Tensor& got) {
  Fit fit{.size = expected.size(), .shape = expected.shape()};
  if (got.shape() != expected.shape()) fit.ratio = infinite_drift;
  if (got.shape() != expected.shape() || fit.size == 0) return fit;
  const Array x = cast(moved_to(bounds, got), expected.dtype()).download();
  const Array y = expected.download();
  const Array radii = bounds.radii(expected);
  visit_arithmetic(y.dtype, [&]<class T>(T) { measure<T>(x, y, radii, fit); });
  fit.got = x.at<double>(fit.worst);
  fit.expected = y.at<double>(fit.worst);
  fit.radius = radii.at<double>(fit.worst);
  return fit;
}

BoundCheck check_bound(const Experiment& experiment, const Machine& machine, const Step& step) {
  const Checker checker(experiment, machine, step);
  const Precision stated = experiment.target.precision(machine.next());
  const Fit fit = checker.fit_as(stated);
  BoundCheck check{fit.ratio, 2 * fit.unbounded > fit.size};
  if (fit.ratio > 1) {
    check.violation =
        describe(fit, checker.multiplies()) + (fit.nan > 0 ? "" : checker.explanation(stated));
  } else if (stated.arithmetic.operands == Format::fp32 && fit.relative_error > suspicious_error) {
    // The bound is the worst case, and in a long product that is wider than TF32's error.
    const double as_tf32 =
        checker.fit_as(Checker::with_operands(stated, Format::tf32)).relative_error;
    if (as_tf32 < fit.relative_error / 10) {
      check.suspicion =
          fmt::format("it is {} from the exact result, and {} from that of TF32 operands",
                      number(fit.relative_error), number(as_tf32));
    }
  }
  return check;
}

}  // namespace opdiff
