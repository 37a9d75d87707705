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

  // The format that the kernel under test computes in.
  virtual void set_working_format(Format format) = 0;

  // A user's runtime may round a value, cut it short, or keep it as it is.
  bool rounding_is_optional() const { return rounding_is_optional_; }
  void make_rounding_optional(bool optional) { rounding_is_optional_ = optional; }

  // In the tensor's own type. A true boolean, or the largest integer, allows anything.
  virtual Array radii(const Tensor& x) = 0;

  // Floats that a runtime dumped in this format. It may have handed on what it had before that
  // rounding, and it may do anything with a NaN.
  virtual Tensor dumped(const Array& array, Format format) = 0;

  // Those since the last call.
  Notes take_notes() { return std::exchange(notes_, {}); }

 protected:
  void note_sum(int64_t terms) { notes_.longest_sum = std::max(notes_.longest_sum, terms); }
  void note_guess() { notes_.guessed = true; }

 private:
  bool rounding_is_optional_ = false;
  Notes notes_;
};

}  // namespace opdiff
