#include "exec/quantised/operand.h"

#include "tensor/primitives.h"

namespace opdiff {
namespace {

Tensor last_two_swapped(const Tensor& x) { return move_axis(x, -1, -2); }

// Quantising is the host's work, whatever multiplies the codes.
std::shared_ptr<std::byte> host_bytes(Backend& backend, int64_t count) {
  if (!backend.is_device()) return backend.allocate(count);
  const auto owner = std::make_shared<std::vector<std::byte>>(count);
  return {owner, owner->data()};
}

Tensor as_rows(const Tensor& x) {
  const int64_t length = x.rank() == 0 ? 1 : x.size(-1);
  return reshape(x, {length == 0 ? 0 : x.size() / length, length});
}

}  // namespace

ProductOperand::ProductOperand(const Tensor& x, bool sums_last)
    : backend_(&x.backend()),
      dtype_(x.dtype()),
      is_transposed_(!x.is_dense() && last_two_swapped(x).is_dense()),
      data_(aligned(cast(is_transposed_ ? last_two_swapped(x) : x, DType::f32)).download()) {
  const Shape& shape = data_.shape;
  matrices_ = {reinterpret_cast<const float*>(data_.data.get()),
               element_count(IntSpan(shape).first(shape.size() - 2)), shape[shape.size() - 2],
               shape.back(), sums_last == is_transposed_};
}

Parallel ProductOperand::parallel() const {
  return [backend = backend_](int64_t count, const std::function<void(int64_t)>& task) {
    backend->share_out(count, task);
  };
}

Interval ProductOperand::range() const {
  constexpr int64_t piece = 1 << 16;
  const int64_t size = data_.size();
  std::vector<Interval> parts(ceil_div(size, piece));
  parallel()(std::ssize(parts), [&](int64_t at) {
    parts[at] =
        interval_of(std::span(matrices_.data + at * piece, std::min(piece, size - at * piece)));
  });
  Interval range;
  for (const Interval part : parts) range.include(part);
  return range;
}

Tensor ProductOperand::as_given(Shape shape, std::shared_ptr<std::byte> data) const {
  const Tensor x = cast({*backend_, Array{DType::f32, std::move(shape), std::move(data)}}, dtype_);
  return is_transposed_ ? last_two_swapped(x) : x;
}

Tensor ProductOperand::quantised(const Scheme& scheme, Interval range, ScalingLoss* loss) const {
  const std::shared_ptr<std::byte> values = host_bytes(*backend_, data_.bytes());
  quantise_matrices(scheme, matrices_, range,
                    {.values = reinterpret_cast<float*>(values.get()), .loss = loss}, parallel());
  return as_given(data_.shape, values);
}

CodesAndScales ProductOperand::codes(const Scheme& scheme, Interval range) const {
  const Matrices& x = matrices_;
  const int64_t high = x.block_height(scheme);
  const int64_t wide = x.block_width(scheme);
  const int64_t bands = ceil_div(x.height, high);
  const int64_t strips = ceil_div(x.width, wide);
  const std::shared_ptr<std::byte> codes = host_bytes(*backend_, data_.bytes());
  std::vector<ScaleStep> steps(x.count * bands * strips);
  quantise_matrices(scheme, x, range,
                    {.codes = reinterpret_cast<float*>(codes.get()), .steps = steps.data()},
                    parallel());

  // Rows that share a scale each get a copy of it.
  Shape shape = data_.shape;
  const int64_t height = shape[shape.size() - 2] = x.sums_down ? bands : x.height;
  const int64_t width = shape.back() = x.sums_down ? x.width : strips;
  const auto spread = [&](float ScaleStep::* member) {
    const std::shared_ptr<std::byte> data = host_bytes(*backend_, element_count(shape) * 4);
    for (int64_t at = 0; at < x.count * height * width; ++at) {
      const int64_t band = at / width % height / (x.sums_down ? 1 : high);
      const int64_t strip = at % width / (x.sums_down ? wide : 1);
      reinterpret_cast<float*>(data.get())[at] =
          steps[(at / width / height * bands + band) * strips + strip].*member;
    }
    return as_given(shape, data);
  };
  return {as_given(data_.shape, codes), spread(&ScaleStep::scale), spread(&ScaleStep::zero)};
}

Interval interval_of(const Tensor& x) {
  return ProductOperand(x.rank() < 2 ? as_rows(x) : x, true).range();
}

Tensor quantised_rows(const Tensor& x, const Scheme& scheme, std::optional<Interval> range) {
  const ProductOperand rows(as_rows(x), true);
  return reshape(rows.quantised(scheme, range ? *range : rows.range()), x.shape());
}

}  // namespace opdiff
