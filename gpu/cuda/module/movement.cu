#include "gpu/cuda/module/primitives.h"
#include "number/convert.h"

namespace opdiff::cuda {
namespace {

template <class Word>
struct CopyBody {
  Strided x;
  Strided out;

  __device__ void operator()(int64_t at) const { out.at<Word>(at) = x.at<Word>(at); }
};

template <class Word>
struct GatherBody {
  const Word* x;
  const int64_t* indices;
  Word* out;
  int64_t rows;
  int64_t taken;
  int64_t inner;

  __device__ void operator()(int64_t at) const {
    const int64_t row = at / inner;
    out[at] = x[(row / taken * rows + indices[row % taken]) * inner + at % inner];
  }
};

// A thread takes one element through all its updates, so their order holds with no atomics.
template <class T>
struct ScatterBody {
  bool folds;
  Binary step;
  const T* updates;
  RowGroups groups;
  T* out;
  int64_t width;

  __device__ void operator()(int64_t at) const {
    const int64_t group = at / width;
    T& to = out[groups.rows[group] * width + at % width];
    for (int64_t turn = groups.starts[group]; turn < groups.starts[group + 1]; ++turn) {
      const T from = updates[groups.updates[turn] * width + at % width];
      to = folds ? scalar::combine(step, to, from) : from;
    }
  }
};

template <class T>
struct UnfoldBody {
  Sliding window;
  Strided x;
  T* out;
  int64_t first_column;
  int64_t elements;
  int64_t columns;
  T fill;

  __device__ void operator()(int64_t at) const {
    int64_t position = first_column + at % columns;
    int64_t element = at / columns % elements;
    int64_t offset = at / columns / elements * x.strides[1];
    bool inside = true;
    for (int axis = x.rank - 3; axis >= 0; --axis) {
      const int64_t coordinate = position % window.output[axis] * window.strides[axis] +
                                 element % window.kernel[axis] * window.dilations[axis] -
                                 window.pads_before[axis];
      position /= window.output[axis];
      element /= window.kernel[axis];
      inside = inside && coordinate >= 0 && coordinate < x.shape[axis + 2];
      offset += coordinate * x.strides[axis + 2];
    }
    // What is left of the position is the image.
    out[at] = inside ? static_cast<const T*>(x.data)[offset + position * x.strides[0]] : fill;
  }
};

}  // namespace

void copy(const Strided* x, const Strided* out) {
  visit_word(size_of(x->dtype),
             [&]<class Word>(Word) { for_each(out->size(), CopyBody<Word>{*x, *out}); });
}

void gather(const Strided* x, const Strided* indices, const Strided* out) {
  visit_word(size_of(x->dtype), [&]<class Word>(Word) {
    for_each(out->size(), GatherBody<Word>{static_cast<const Word*>(x->data),
                                           static_cast<const int64_t*>(indices->data),
                                           static_cast<Word*>(out->data), x->shape[1],
                                           out->shape[1], x->shape[2]});
  });
}

void scatter(const Reduce* fold, const Strided* updates, RowGroups groups, const Strided* out) {
  const Binary step = step_of(fold != nullptr ? *fold : Reduce::sum);
  visit_arithmetic(out->dtype, [&]<class T>(T) {
    for_each(groups.count * out->shape[1],
             ScatterBody<T>{fold != nullptr, step, static_cast<const T*>(updates->data), groups,
                            static_cast<T*>(out->data), out->shape[1]});
  });
}

void unfold(const Sliding* window, int64_t first_column, double fill, const Strided* x,
            const Strided* out) {
  visit_arithmetic(x->dtype, [&]<class T>(T) {
    for_each(out->size(), UnfoldBody<T>{*window, *x, static_cast<T*>(out->data), first_column,
                                        out->shape[1], out->shape[2], convert<T>(fill)});
  });
}

}  // namespace opdiff::cuda
