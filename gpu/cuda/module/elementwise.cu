#include "gpu/cuda/module/primitives.h"
#include "number/convert.h"

namespace opdiff::cuda {
namespace {

template <class T>
struct UnaryBody {
  Unary op;
  Strided x;
  T* out;

  __device__ void operator()(int64_t at) const { out[at] = scalar::unary(op, x.at<T>(at)); }
};

template <class T>
struct BinaryBody {
  Binary op;
  Strided a;
  Strided b;
  void* out;

  __device__ void operator()(int64_t at) const {
    if (is_comparison(op)) {
      static_cast<bool*>(out)[at] = scalar::compare(op, a.at<T>(at), b.at<T>(at));
    } else {
      static_cast<T*>(out)[at] = scalar::combine(op, a.at<T>(at), b.at<T>(at));
    }
  }
};

template <class T>
struct SelectBody {
  Strided condition;
  Strided a;
  Strided b;
  T* out;

  __device__ void operator()(int64_t at) const {
    out[at] = condition.at<bool>(at) ? a.at<T>(at) : b.at<T>(at);
  }
};

template <class From, class To>
struct CastBody {
  Strided x;
  To* out;

  __device__ void operator()(int64_t at) const {
    if constexpr (std::is_same_v<To, Half>) {
      out[at] = pack_half(convert<float>(x.at<From>(at)));
    } else if constexpr (std::is_same_v<To, BFloat16>) {
      out[at] = pack_bfloat16(convert<float>(x.at<From>(at)));
    } else {
      out[at] = convert<To>(x.at<From>(at));
    }
  }
};

template <class T>
struct RoundBody {
  Rounder<T> round;
  Strided x;
  T* out;
  LossCounts* loss;

  __device__ void operator()(int64_t at) const {
    const T before = x.at<T>(at);
    const T after = out[at] = round(before);
    // Nearly every element is a survivor, so they must not all queue for an atomic.
    if (after != 0 && loss->survivors == 0) atomicAdd(&loss->survivors, 1ULL);
    if (before == after) return;
    if (std::abs(after) > std::numeric_limits<T>::max()) {
      atomicAdd(&loss->overflowed, 1ULL);
    } else if (std::abs(after) < round.smallest_normal()) {
      atomicAdd(after == 0 ? &loss->flushed : &loss->coarsened, 1ULL);
    }
  }
};

}  // namespace

void unary(Unary op, const Strided* x, const Strided* out) {
  visit_arithmetic(x->dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, bool>) {
      for_each(out->size(), UnaryBody<T>{op, *x, static_cast<T*>(out->data)});
    }
  });
}

void binary(Binary op, const Strided* a, const Strided* b, const Strided* out) {
  visit_arithmetic(
      a->dtype, [&]<class T>(T) { for_each(out->size(), BinaryBody<T>{op, *a, *b, out->data}); });
}

void select(const Strided* condition, const Strided* a, const Strided* b, const Strided* out) {
  visit_arithmetic(a->dtype, [&]<class T>(T) {
    for_each(out->size(), SelectBody<T>{*condition, *a, *b, static_cast<T*>(out->data)});
  });
}

void cast(const Strided* x, const Strided* out) {
  visit(x->dtype, [&]<class From>(From) {
    visit(out->dtype, [&]<class To>(To) {
      if constexpr (std::is_class_v<To> && std::is_integral_v<From>) {
        throw std::logic_error("a cast of integers to a 16-bit float");
      } else {
        for_each(out->size(), CastBody<From, To>{*x, static_cast<To*>(out->data)});
      }
    });
  });
}

void round(Rounding rounding, const Strided* x, const Strided* out, LossCounts* loss) {
  const Buffer counts = allocate(sizeof *loss);
  check(cudaMemsetAsync(counts.get(), 0, sizeof *loss, context().stream), "clearing counters");
  visit_arithmetic(x->dtype, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      for_each(out->size(), RoundBody<T>{Rounder<T>(rounding), *x, static_cast<T*>(out->data),
                                         static_cast<LossCounts*>(counts.get())});
    }
  });
  context().download(counts.get(), sizeof *loss, loss);
}

}  // namespace opdiff::cuda
