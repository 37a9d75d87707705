#include "reference/host/blocks.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <vector>

#include "core/vectorised.h"
#include "reference/host/dispatch.h"

namespace opdiff::host {
namespace {

// Three staged operands of this many doubles fit the first-level cache.
constexpr int64_t block_size = 1024;

struct alignas(64) Stage {
  std::array<std::byte, block_size * sizeof(double)> bytes;
};

template <class Word>
OPDIFF_VECTORISED void copy_run(const std::byte* from, int64_t from_stride, std::byte* to,
                                int64_t to_stride, int64_t count) {
  constexpr int64_t size = sizeof(Word);
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, count * size);
  } else if (from_stride == 0 && to_stride == 1) {
    Word word = 0;
    std::memcpy(&word, from, size);
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * size, &word, size);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to + i * to_stride * size, from + i * from_stride * size, size);
    }
  }
}

}  // namespace

Elements::Elements(View view) : data_(view.data), size_(size_of(view.dtype)) {
  std::tie(shape_, strides_) = merge_axes(view.shape, view.strides);
}

// Calls function(address, elements before it, length) for each stretch of the last axis.
template <class Function>
void Elements::for_each_run(int64_t begin, int64_t count, Function function) const {
  const int64_t width = shape_.back();
  const IntSpan outer = IntSpan(shape_).first(shape_.size() - 1);
  Ints row = unravel(begin / width, outer);
  int64_t column = begin % width;
  for (int64_t done = 0; done < count; column = 0, next_index(row, outer)) {
    int64_t offset = column * strides_.back();
    for (size_t axis = 0; axis < row.size(); ++axis) offset += row[axis] * strides_[axis];
    const int64_t length = std::min(width - column, count - done);
    function(data_ + offset * size_, done, length);
    done += length;
  }
}

void Elements::read(int64_t begin, int64_t count, std::byte* to) const {
  visit_word(size_, [&]<class Word>(Word) {
    for_each_run(begin, count, [&](const std::byte* run, int64_t done, int64_t length) {
      copy_run<Word>(run, strides_.back(), to + done * size_, 1, length);
    });
  });
}

void Elements::write(int64_t begin, int64_t count, const std::byte* from) const {
  visit_word(size_, [&]<class Word>(Word) {
    for_each_run(begin, count, [&](std::byte* run, int64_t done, int64_t length) {
      copy_run<Word>(from + done * size_, 1, run, strides_.back(), length);
    });
  });
}

void for_each_block(ThreadPool& threads, std::initializer_list<View> inputs, View out,
                    const std::function<void(const Block&)>& kernel) {
  const std::vector<Elements> sources(inputs.begin(), inputs.end());
  const Elements destination(out);
  threads.split(element_count(out.shape), task_grain, [&](int64_t begin, int64_t end) {
    std::array<Stage, most_inputs + 1> stages;
    for (int64_t at = begin; at < end; at += block_size) {
      Block block{};
      block.size = std::min(block_size, end - at);
      block.output = destination.is_dense() ? destination.address(at) : stages.back().bytes.data();
      for (size_t index = 0; index < sources.size(); ++index) {
        const Elements& source = sources[index];
        const bool in_place = source.is_dense() && source.is_aligned();
        if (!in_place) source.read(at, block.size, stages[index].bytes.data());
        block.inputs[index] = in_place ? source.address(at) : stages[index].bytes.data();
      }
      kernel(block);
      if (!destination.is_dense()) destination.write(at, block.size, block.output);
    }
  });
}

}  // namespace opdiff::host
