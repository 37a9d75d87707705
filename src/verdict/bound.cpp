#include "verdict/bound.h"

#include <algorithm>
#include <cmath>

#include "backend/primitives.h"
#include "core/text.h"
#include "verdict/closeups.h"
#include "verdict/pattern.h"
#include "verdict/statistics.h"

namespace opdiff {
namespace {

// An FP32 product is off by about 1e-7 in norm, and a TF32 one by about 3e-4.
constexpr double suspicious_error = 2e-5;
// Among this many errors of a sound kernel, the two largest are near each other.
constexpr int64_t crowd = 64;
constexpr double lone_factor = 16;

auto with_operands(Format operands) {
  return [operands](Precision precision) {
    precision.arithmetic.operands = operands;
    return precision;
  };
}

Precision with_short_accumulator(Precision precision) {
  precision.arithmetic.accumulator = Format::fp16;
  return precision;
}

class Checker {
 public:
  Checker(const Experiment& experiment, const Suspect& suspect)
      : experiment_(&experiment), bounds_(experiment.bounds), suspect_(&suspect) {}

  BoundCheck check() {
    BoundCheck check;
    for (size_t index = 0; index < suspect_->got.size(); ++index) {
      if (!suspect_->got[index] || !suspect_->expected[index]) continue;
      Evidence evidence =
          gather_evidence(*bounds_, suspect_->expected[index], suspect_->got[index]);
      const Fit fit = measure_fit(*experiment_->threads, evidence);
      check.width = std::max(check.width, fit.relative_radius);
      check.too_wide |= 2 * fit.unbounded > fit.size;
      if (worst_ && fit.ratio <= fit_.ratio) continue;
      worst_ = index;
      fit_ = fit;
      evidence_ = std::move(evidence);
    }
    check.ratio = fit_.ratio;
    if (!worst_) return check;
    if (fit_.ratio <= 1) {
      check.warning = warning();
      return check;
    }
    Closeup& closeup = check.closeups.emplace_back(closeup_of(*experiment_, evidence_));
    closeup.tensor = experiment_->graph().values[suspect_->last->outputs[*worst_]].name;
    if (is_float(evidence_.got.dtype)) closeup.format = suspect_->stated.label;
    check.violation = check.too_wide ? "" : describe_permutation(evidence_);
    if (!check.violation.empty()) {
      check.cause = Cause::layout;
      return check;
    }
    const std::string& type = suspect_->last->type;
    const bool of_matrices = type.find("MatMul") != std::string::npos || type == "Einsum";
    const std::string explained = explanation();
    check.violation = describe_misfit(evidence_, fit_, of_matrices) + explained;
    check.unrelated =
        explained.empty() && fit_.nan == 0 &&
        (fit_.outside == 0 || (2 * fit_.outside > fit_.size && fit_.relative_error > 0.1));
    return check;
  }

 private:
  const Tensor& got() const { return suspect_->got[worst_.value_or(0)]; }

  Tensor again(Backend& backend, const std::function<Precision(Precision)>& lowered) const {
    return suspect_->again(backend, lowered)[worst_.value_or(0)];
  }

  // `lenient` allows for a kernel that truncates its operands.
  Fit fit_as(const std::function<Precision(Precision)>& lowered, bool lenient) const {
    const bool before = bounds_->rounding_is_optional();
    bounds_->make_rounding_optional(lenient);
    const Tensor expected = again(*bounds_, lowered);
    bounds_->make_rounding_optional(before);
    return fit_to_bound(*experiment_->threads, *bounds_, expected, got());
  }

  bool has_fp32_products() const { return suspect_->multiplies && is_fp32(); }
  bool is_fp32() const { return suspect_->stated.label == Format::fp32; }

  // A lower precision than stated, under which it would be inside. That disturbs most elements,
  // which a fault in a few of them does not, though it would fit too. A ReLU hides half.
  std::string explanation() const {
    if (fit_.nan > 0 || 4 * fit_.disturbed < fit_.size) return {};
    constexpr const char* short_sums = ". It fits a 16-bit accumulator, which was not asked for";
    // In a short sum TF32 would fit too, but it leaves the result all of FP32's digits.
    const bool halved = has_fp16_digits();
    if (halved && fits_short_accumulator()) return short_sums;
    for (const Format operands : {Format::tf32, Format::bf16}) {
      if (!has_fp32_products()) break;
      // An error that the format could cause must also be about its size.
      const double typical = 16 * traits(operands).unit_roundoff();
      if (fit_as(with_operands(operands), false).ratio <= 1 ||
          (fit_.relative_error < typical && fit_as(with_operands(operands), true).ratio <= 1)) {
        return fmt::format(". It fits {} operands, which were not asked for",
                           uppercase(name_of(operands)));
      }
    }
    return !halved && fits_short_accumulator() ? short_sums : "";
  }

  bool has_fp16_digits() const {
    const Rounder<double> round({Format::fp16, false, false});
    for (int64_t at = 0; at < fit_.size; ++at) {
      const auto x = evidence_.got.at<double>(at);
      if (round(x) != x) return false;
    }
    return true;
  }

  // That bound is so wide that the error must also be no worse than the emulation's.
  bool fits_short_accumulator() const {
    if (!suspect_->multiplies && !suspect_->sums) return false;
    if (fit_as(with_short_accumulator, bounds_->rounding_is_optional()).ratio > 1) return false;
    const Array emulated = again(*experiment_->emulation, with_short_accumulator).download();
    const double error = compare(*experiment_->threads, evidence_.expected, emulated).drift;
    return fit_.relative_error <= 10 * error;
  }

  // The bound is the worst case, linear in the terms, and can hide what these tests see.
  std::string warning() const {
    if (has_fp32_products() && fit_.relative_error > suspicious_error) {
      const double as_tf32 = fit_as(with_operands(Format::tf32), false).relative_error;
      if (as_tf32 < fit_.relative_error / 10) {
        return fmt::format(
            "TF32 seems to be in use, unasked: it is {} from the exact result, and {} from that of "
            "TF32 operands",
            number(fit_.relative_error), number(as_tf32));
      }
    }
    const double error = std::abs(fit_.got - fit_.expected);
    const double unit = traits(suspect_->stated.label.value_or(Format::fp32)).unit_roundoff();
    if (!(error > 4 * unit * std::abs(fit_.expected))) return {};
    const std::string worst =
        fmt::format("at {} it gives {:.7g} for {:.7g}", to_string(unravel(fit_.worst, fit_.shape)),
                    fit_.got, fit_.expected);
    if (fit_.inexact > crowd && fit_.ratio > lone_factor * fit_.runner_up) {
      return fmt::format("{}, an error {} times any other against its bound", worst,
                         number(std::round(fit_.ratio / fit_.runner_up)));
    }
    const double usual = 1 / std::sqrt(static_cast<double>(suspect_->terms));
    if (!has_fp32_products() || fit_.ratio <= usual) return {};
    return fmt::format("{}, which is {} times what the rounding of {} terms usually adds up to",
                       worst, number(fit_.ratio / usual), suspect_->terms);
  }

  const Experiment* experiment_;
  BoundingBackend* bounds_;
  const Suspect* suspect_;
  std::optional<size_t> worst_;  // output
  Evidence evidence_;
  Fit fit_;
};

}  // namespace

void prepare_bounds(const Experiment& experiment, NodeId id) {
  const bool doubles = !experiment.target.precision(id).storage &&
                       declared_format(experiment.graph(), experiment.node(id)) == Format::fp64;
  experiment.bounds->set_working_format(doubles ? Format::fp64 : Format::fp32);
}

BoundCheck check_bound(const Experiment& experiment, const Suspect& suspect) {
  return Checker(experiment, suspect).check();
}

BoundCheck check_bound(const Experiment& experiment, const Machine& machine, const Step& step) {
  const Node& node = experiment.node(machine.next());
  const Precision stated = experiment.target.precision(machine.next());
  // The op's own conversions are under test too, so it starts from what it was handed.
  const auto again = [&](Backend& backend, const std::function<Precision(Precision)>& lowered) {
    return evaluate_op(experiment.graph(), node, lowered(stated), backend, machine.inputs(backend))
        .outputs;
  };
  prepare_bounds(experiment, machine.next());
  experiment.bounds->take_notes();
  Suspect suspect{&node,
                  stated,
                  multiplies(node.role),
                  node.role == Role::sum,
                  step.outputs,
                  again(*experiment.bounds, std::identity()),
                  0,
                  again};
  suspect.terms = experiment.bounds->take_notes().longest_sum;
  return check_bound(experiment, suspect);
}

}  // namespace opdiff
