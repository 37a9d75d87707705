#pragma once

#include <algorithm>
#include <utility>

#include "tensor/tensor.h"

namespace opdiff {

// Whether `x` is the lowest number of a format, or that with a score added.
inline bool is_near_lowest(double x, double largest) {
  return std::abs(x + largest) < 0.01 * largest;
}

// A backend that carries a radius with every FP64 value: a sound kernel's result, whatever its
// order of operations, lies within that radius. An infinite radius allows anything, even NaN.
class BoundingBackend : public Backend {
 public:
  // What radii cannot tell.
  struct Notes {
    int64_t longest_sum = 0;
    // The host has read a value with a radius, as an index, a size or a condition, say. A sound
    // kernel may have read another, so the radii of what followed do not hold.
    bool guessed = false;
  };

  DType real() const override { return DType::f64; }

  // The formats that the kernel under test computes in: its single steps, and its long sums.
  void set_working_formats(Format steps, Format sums) {
    steps_ = steps;
    sums_ = sums;
  }
  Format format_of_steps() const { return steps_; }
  Format format_of_sums() const { return sums_; }

  // A user's runtime may round a value, cut it short, or keep it as it is.
  bool rounding_is_optional() const { return rounding_is_optional_; }
  void make_rounding_optional(bool optional) { rounding_is_optional_ = optional; }

  // In the tensor's own type. A true boolean, or the largest integer, allows anything.
  virtual Array radii(const Tensor& x) = 0;

  // Floats that a runtime dumped in this format. It may have handed on what it had before that
  // rounding, and it may do anything with a NaN.
  virtual Tensor dumped(const Array& array, Format format) = 0;

  // FP64 values with radii that were found by other means.
  virtual Tensor with_radii(const Array& values, const Array& radii) = 0;

  // Those since the last call.
  Notes take_notes() { return std::exchange(notes_, {}); }

 protected:
  void note_sum(int64_t terms) { notes_.longest_sum = std::max(notes_.longest_sum, terms); }
  void note_guess() { notes_.guessed = true; }

 private:
  Format steps_ = Format::fp32;
  Format sums_ = Format::fp32;
  bool rounding_is_optional_ = false;
  Notes notes_;
};

}  // namespace opdiff
