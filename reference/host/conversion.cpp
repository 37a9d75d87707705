#include <algorithm>
#include <atomic>

#include "core/vectorised.h"
#include "number/convert.h"
#include "reference/host/blocks.h"
#include "reference/host/dispatch.h"
#include "reference/host/host_backend.h"

namespace opdiff::host {
namespace {

template <class From, class To>
void cast_kernel(const Block& block) {
  const From* x = block.in<From>(0);
  To* out = block.out<To>();
  const int64_t size = block.size;
  for (int64_t i = 0; i < size; ++i) out[i] = convert<To>(x[i]);
}

// Weights pass through here on every run; other casts are too rare to compile twice.
template <class From, class To>
OPDIFF_VECTORISED void float_cast_kernel(const Block& block) {
  cast_kernel<From, To>(block);
}

template <class T>
OPDIFF_VECTORISED RangeLoss round_kernel(const Rounder<T> round, const Block& block) {
  // Counters as wide as the elements share their vector lanes.
  using Count = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  constexpr T largest = std::numeric_limits<T>::max();
  const T* x = block.in<T>(0);
  T* out = block.out<T>();
  const int64_t size = block.size;
  Count overflowed = 0;
  Count flushed = 0;
  Count underflowed = 0;
  Count zero = 0;
#pragma omp simd reduction(+ : overflowed, flushed, underflowed, zero)
  for (int64_t i = 0; i < size; ++i) {
    const T before = x[i];
    const T after = round(before);
    const Count changed = before != after ? 1 : 0;
    out[i] = after;
    overflowed += std::abs(after) > largest ? changed : 0;
    flushed += after == 0 ? changed : 0;
    underflowed += std::abs(after) < round.smallest_normal() ? changed : 0;
    zero += after == 0 ? 1 : 0;
  }
  return {overflowed, flushed, std::max<Count>(underflowed - flushed, 0), zero < size};
}

}  // namespace

void HostBackend::cast(View x, View out) {
  visit(x.dtype, [&]<class From>(From) {
    visit(out.dtype, [&]<class To>(To) {
      if constexpr (std::is_class_v<To>) {
        throw std::logic_error("a cast to a 16-bit float");
      } else if constexpr (is_float(dtype_of<From>()) && std::is_floating_point_v<To>) {
        for_each_block(threads(), {x}, out, float_cast_kernel<From, To>);
      } else {
        for_each_block(threads(), {x}, out, cast_kernel<From, To>);
      }
    });
  });
}

RangeLoss HostBackend::round(Rounding rounding, View x, View out) {
  std::atomic<int64_t> overflowed = 0;
  std::atomic<int64_t> flushed = 0;
  std::atomic<int64_t> coarsened = 0;
  std::atomic<bool> survivors = false;
  visit_arithmetic(x.dtype, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      const Rounder<T> rounder(rounding);
      for_each_block(threads(), {x}, out, [&](const Block& block) {
        // Most blocks have nothing to add, and a shared write would stall the other threads.
        const RangeLoss loss = round_kernel(rounder, block);
        if (loss.overflowed > 0) overflowed += loss.overflowed;
        if (loss.flushed > 0) flushed += loss.flushed;
        if (loss.coarsened > 0) coarsened += loss.coarsened;
        if (loss.survivors && !survivors) survivors = true;
      });
    }
  });
  return {overflowed, flushed, coarsened, survivors};
}

}  // namespace opdiff::host
