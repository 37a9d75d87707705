#include <cstring>

#include "reference/host/blocks.h"
#include "reference/host/dispatch.h"
#include "reference/host/host_backend.h"

namespace opdiff::host {

void HostBackend::copy(View x, View out) {
  const Elements source(x);
  const Elements destination(out);
  if (!source.is_dense() && !destination.is_dense()) {
    for_each_block(threads(), {x}, out, [size = size_of(x.dtype)](const Block& block) {
      std::memcpy(block.output, block.inputs[0], block.size * size);
    });
    return;
  }
  threads().split(element_count(out.shape), task_grain, [&](int64_t begin, int64_t end) {
    if (destination.is_dense()) {
      source.read(begin, end - begin, destination.address(begin));
    } else {
      destination.write(begin, end - begin, source.address(begin));
    }
  });
}

void HostBackend::gather(View x, View indices, View out) {
  const int64_t rows = x.shape[1];
  const int64_t taken = out.shape[1];
  const int64_t row_bytes = x.shape[2] * size_of(x.dtype);
  const auto* index = indices.as<int64_t>();
  threads().split(out.shape[0] * taken, task_grain / x.shape[2], [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t from = (row / taken) * rows + index[row % taken];
      std::memcpy(out.data + row * row_bytes, x.data + from * row_bytes, row_bytes);
    }
  });
}

void HostBackend::scatter(std::optional<Reduce> fold, View updates, View indices, View out) {
  const int64_t width = out.shape[1];
  visit_fold(fold.value_or(Reduce::sum), out.dtype, [&]<class T, Binary step>(T, Constant<step>) {
    for (int64_t row = 0; row < updates.shape[0]; ++row) {
      const T* from = updates.as<T>() + row * width;
      T* to = out.as<T>() + indices.as<int64_t>()[row] * width;
      for (int64_t i = 0; i < width; ++i) {
        to[i] = fold ? scalar::combine(step, to[i], from[i]) : from[i];
      }
    }
  });
}

}  // namespace opdiff::host
