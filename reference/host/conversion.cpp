#include <algorithm>
#include <atomic>

#include "core/vectorised.h"
#include "number/halves.h"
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
  if constexpr (std::is_class_v<From>) {
    const auto* x = block.in<uint16_t>(0);
    To* out = block.out<To>();
    const int64_t size = block.size;
    for (int64_t i = 0; i < size; ++i) out[i] = unpack_word(From{x[i]});
  } else {
    cast_kernel<From, To>(block);
  }
}

template <class Word>
OPDIFF_VECTORISED void pack_kernel(const Block& block) {
  const auto* x = block.in<float>(0);
  auto* out = block.out<uint16_t>();
  const int64_t size = block.size;
  for (int64_t i = 0; i < size; ++i) out[i] = packed_bits<Word>(x[i]);
}

template <class T>
RangeLoss round_any(const Rounder<T> round, const T* x, int64_t size, T* out) {
  // Counters as wide as the elements share their vector lanes.
  using Count = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  constexpr T largest = std::numeric_limits<T>::max();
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

// A third of the work, but right only for zeros and the format's normal numbers. It gives nothing
// if there are others.
template <class T>
std::optional<RangeLoss> round_normal(const FormatTraits& format, T smallest_normal, const T* x,
                                      int64_t size, T* out) {
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  using Unsigned = std::make_unsigned_t<Bits>;
  const int dropped = std::numeric_limits<T>::digits - 1 - format.fraction_bits;
  const Unsigned mask = (Unsigned{1} << dropped) - 1;
  const auto least = std::bit_cast<Bits>(smallest_normal);
  const auto most = std::bit_cast<Bits>(static_cast<T>(format.largest));
  Bits strays = 0;
  Bits survivors = 0;
#pragma omp simd reduction(| : strays, survivors)
  for (int64_t i = 0; i < size; ++i) {
    const auto bits = std::bit_cast<Unsigned>(x[i]);
    const auto magnitude = static_cast<Bits>(bits & std::numeric_limits<Bits>::max());
    // Its sign is set for a stray.
    strays |= (most - magnitude) | ((magnitude - least) & -magnitude);
    survivors |= magnitude;
    out[i] = std::bit_cast<T>((bits + (mask >> 1) + ((bits >> dropped) & 1)) & ~mask);
  }
  return strays < 0 ? std::nullopt : std::optional(RangeLoss{.survivors = survivors != 0});
}

template <class T>
OPDIFF_VECTORISED RangeLoss round_kernel(const FormatTraits& format, const Rounder<T> round,
                                         const Block& block) {
  constexpr int64_t piece = 256;
  const T* x = block.in<T>(0);
  T* out = block.out<T>();
  RangeLoss loss;
  for (int64_t at = 0; at < block.size; at += piece) {
    const auto quick = round_normal(format, round.smallest_normal(), x + at,
                                    std::min(piece, block.size - at), out + at);
    if (!quick) {
      // Where there is one stray, there are often more.
      RangeLoss rest = round_any(round, x + at, block.size - at, out + at);
      rest.survivors |= loss.survivors;
      return rest;
    }
    loss.survivors |= quick->survivors;
  }
  return loss;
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

void HostBackend::pack(View x, View out) {
  for_each_block(threads(), {x}, out,
                 out.dtype == DType::f16 ? pack_kernel<Half> : pack_kernel<BFloat16>);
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
        const RangeLoss loss = round_kernel(traits(rounding.format), rounder, block);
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
