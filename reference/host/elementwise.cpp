#include "reference/host/vector_math.h"

#include "core/vectorised.h"
#include "reference/host/blocks.h"
#include "reference/host/dispatch.h"
#include "reference/host/host_backend.h"

namespace opdiff::host {
namespace {

template <Unary op, class T>
OPDIFF_VECTORISED void unary_kernel(const Block& block) {
  const T* x = block.in<T>(0);
  T* out = block.out<T>();
  const int64_t size = block.size;
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) out[i] = scalar::unary(op, x[i]);
}

// libmvec takes NaN, and powers that vanish, one at a time. They fill the masked half of attention,
// and every tensor after a fault.
template <Unary op, class T>
OPDIFF_VECTORISED void exponential_kernel(const Block& block) {
  constexpr T vanishing = std::is_same_v<T, float> ? -104 : -746;
  const T* x = block.in<T>(0);
  T* out = block.out<T>();
  const int64_t size = block.size;
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) out[i] = x[i] >= vanishing ? x[i] : 0;
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) out[i] = scalar::unary(op, out[i]);
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) {
    const T ordinary = out[i];
    const T special = std::isnan(x[i]) ? x[i] : 0;
    out[i] = x[i] >= vanishing ? ordinary : special;
  }
}

template <Binary op, class T>
OPDIFF_VECTORISED void binary_kernel(const Block& block) {
  const T* a = block.in<T>(0);
  const T* b = block.in<T>(1);
  auto* out = block.out<std::conditional_t<is_comparison(op), bool, T>>();
  const int64_t size = block.size;
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) {
    if constexpr (is_comparison(op)) {
      out[i] = scalar::compare(op, a[i], b[i]);
    } else {
      out[i] = scalar::combine(op, a[i], b[i]);
    }
  }
}

template <class Word>
OPDIFF_VECTORISED void select_kernel(const Block& block) {
  const auto* condition = block.in<uint8_t>(0);
  const Word* a = block.in<Word>(1);
  const Word* b = block.in<Word>(2);
  Word* out = block.out<Word>();
  const int64_t size = block.size;
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) {
    const Word first = a[i];
    const Word second = b[i];
    out[i] = condition[i] != 0 ? first : second;
  }
}

}  // namespace

void HostBackend::unary(Unary op, View x, View out) {
  visit_arithmetic(x.dtype, [&]<class T>(T) {
    visit_enum(op, [&]<Unary fixed>(Constant<fixed>) {
      if constexpr (std::is_floating_point_v<T> &&
                    (fixed == Unary::exp || fixed == Unary::sigmoid)) {
        for_each_block(threads(), {x}, out, exponential_kernel<fixed, T>);
      } else if constexpr (std::is_floating_point_v<T> ||
                           (std::is_same_v<T, int64_t> && takes_integers(fixed))) {
        for_each_block(threads(), {x}, out, unary_kernel<fixed, T>);
      }
    });
  });
}

void HostBackend::binary(Binary op, View a, View b, View out) {
  visit_arithmetic(a.dtype, [&]<class T>(T) {
    visit_enum(op, [&]<Binary fixed>(Constant<fixed>) {
      if constexpr (!std::is_same_v<T, bool> || takes_booleans(fixed)) {
        for_each_block(threads(), {a, b}, out, binary_kernel<fixed, T>);
      }
    });
  });
}

void HostBackend::select(View condition, View a, View b, View out) {
  visit_arithmetic(a.dtype, [&]<class T>(T) {
    for_each_block(threads(), {condition, a, b}, out, select_kernel<T>);
  });
}

}  // namespace opdiff::host
