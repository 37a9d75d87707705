#pragma once

#include <map>

#include "reference/radius_rules.h"
#include "reference/reference_backend.h"
#include "tensor/bounding.h"

namespace opdiff {

// The reference computes the values. Each buffer may have a twin of the same layout that holds its
// radii; one with no twin, such as an upload, is exact.
class BoundBackend final : public BoundingBackend {
 public:
  BoundBackend(ThreadPool& threads, host::MemoryPool& memory)
      : threads_(&threads), values_(threads, memory) {}

  Array radii(const Tensor& x) override;
  Tensor dumped(const Array& array, Format format) override;
  Tensor with_radii(const Array& values, const Array& radii) override;

  std::shared_ptr<std::byte> allocate(int64_t bytes) override;
  int64_t room() const override { return values_.room(); }
  std::shared_ptr<std::byte> upload(std::shared_ptr<const std::byte> host, int64_t bytes) override;
  std::shared_ptr<const std::byte> download(std::shared_ptr<std::byte> data,
                                            int64_t bytes) override;

  // In bound_elementwise.cpp.
  void unary(Unary op, View x, View out) override;
  void binary(Binary op, View a, View b, View out) override;
  void select(View condition, View a, View b, View out) override;
  void cast(View x, View out) override;
  RangeLoss round(Rounding rounding, View x, View out) override;

  // In bound_sums.cpp.
  void scatter(std::optional<Reduce> fold, View updates, View indices, View out) override;
  void reduce(Reduce op, View x, View out) override;
  void scan(Reduce op, View x, View out) override;
  void matmul(View a, View b, View out) override;

  void copy(View x, View out) override;
  void gather(View x, View indices, View out) override;
  void unfold(const Window& window, int64_t first_column, double fill, View x, View out) override;

 private:
  struct Buffer {
    int64_t bytes;
    std::shared_ptr<std::byte> twin;
  };
  // The reference's reduce or scan.
  using Folding = void (host::HostBackend::*)(Reduce, View, View);

  std::pair<std::byte* const, Buffer>* buffer_of(const std::byte* address);
  bool is_exact(View x);
  // For reading; zeros if it is exact.
  View radius(View x);
  // For writing. A new twin is zeroed unless `out` is the whole buffer.
  View new_radius(View out);
  void allow_anything(View out);

  Tensor borrowed(View x);
  // |x| + radius, and at least `least` where x is not zero.
  Tensor sizes(View x, double least = 0);
  // The same of exact matrices, in FP32, and by rows or by columns as they lie.
  Tensor single_sizes(View x, double least);
  // What rounds a single step of the running op.
  radius::Grid step_grid() const {
    const Format inner = arithmetic().inner_format;
    return radius::Grid(inner < Format::tf32 ? inner : format_of_steps());
  }
  radius::Grid accumulator() const;
  void bound_fold(Folding folding, Reduce op, View x, View out);
  void bound_sums(const Tensor& sizes, const Tensor& inherited, int64_t terms, View out);
  void bound_products(const Tensor& ceilings, int64_t terms, View out);

  ThreadPool* threads_;
  ReferenceBackend values_;

  std::map<std::byte*, Buffer, std::less<>> buffers_;
  uint64_t zero_ = 0;
  Ints no_strides_ = Ints(64, 0);
};

}  // namespace opdiff
