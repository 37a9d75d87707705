#include "tensor/large/deferred.h"

#include <algorithm>

#include "core/vectorised.h"
#include "tensor/large/host_kernels.h"
#include "tensor/large/slabs.h"
#include "tensor/primitives.h"

namespace opdiff {
namespace {

constexpr int64_t panel_elements = int64_t{1} << 22;

// Each panel is whole rows of `a` or whole columns of `b`, so no sum is cut.
void multiply_in_panels(const Tensor& a, const Tensor& b, const Tensor& out) {
  const bool cuts_rows = a.is_deferred() && (!b.is_deferred() || a.size() > b.size());
  const Tensor whole = (cuts_rows ? b : a).settled();
  const int64_t axis = cuts_rows ? -2 : -1;
  const int64_t lines = out.size(axis);
  const int64_t step = std::max<int64_t>(panel_elements / a.size(-1), 1);
  for (int64_t first = 0; first < lines; first += step) {
    const int64_t count = std::min(step, lines - first);
    const Tensor panel = narrow(cuts_rows ? a : b, axis, first, count).settled();
    const Tensor place = narrow(out, axis, first, count);
    const Tensor product = count == lines ? out : Tensor(out.backend(), out.dtype(), place.shape());
    out.backend().matmul((cuts_rows ? panel : whole).view(), (cuts_rows ? whole : panel).view(),
                         product.view());
    if (count < lines) copy_into(place, product);
  }
}

// The bits of floats of one sign are in the order of their values.
template <class Bits>
OPDIFF_VECTORISED Bits largest_below(Bits infinity, const std::byte* data, int64_t size) {
  Bits largest = 0;
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < size; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, data + i * sizeof bits, sizeof bits);
    bits &= std::numeric_limits<Bits>::max();
    const Bits finite = bits < infinity ? bits : 0;
    largest = finite > largest ? finite : largest;
  }
  return largest;
}

}  // namespace

Array download_as_stored(const Tensor& x) {
  const bool is_plain = x.is_deferred() && !x.deferred_rounding() && x.stored().is_aligned();
  return (is_plain ? x.stored() : x).download();
}

double largest_finite(const Tensor& x) {
  const Array array = download_as_stored(x);
  return visit(array.dtype, [&]<class T>(T) {
    using Narrow = std::conditional_t<sizeof(T) == 2, int16_t, int32_t>;
    using Bits = std::conditional_t<sizeof(T) == 8, int64_t, Narrow>;
    if constexpr (is_float(dtype_of<T>())) {
      const auto infinity = std::bit_cast<Bits>(convert<T>(HUGE_VAL));
      return convert<double>(
          std::bit_cast<T>(largest_below(infinity, array.data.get(), array.size())));
    }
    return 0.0;
  });
}

RangeLoss loss_in(Rounding rounding, const Tensor& x) {
  RangeLoss loss;
  slabs_of(x).for_each(
      [&](const Slab& slab) { loss = merged(loss, round_to(rounding, slab.of(x)).loss); });
  return loss;
}

RangeLoss merged(const RangeLoss& a, const RangeLoss& b) {
  return {a.overflowed + b.overflowed, a.flushed + b.flushed, a.coarsened + b.coarsened,
          a.survivors || b.survivors};
}

void multiply_deferred(const Tensor& a, const Tensor& b, const Tensor& out) {
  HostKernels* kernels = HostKernels::of(out.backend());
  if (kernels == nullptr ||
      !kernels->multiply_stored({a.stored().view(), a.deferred_rounding()},
                                {b.stored().view(), b.deferred_rounding()}, out.view()))
    multiply_in_panels(a, b, out);
}

}  // namespace opdiff
