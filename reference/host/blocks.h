#pragma once

// Element-wise kernels see only dense, aligned blocks. Operands that are strided, broadcast or
// unaligned are copied there a block at a time, so each kernel is one plain loop.

#include <array>
#include <functional>
#include <initializer_list>

#include "core/thread_pool.h"
#include "tensor/backend.h"

namespace opdiff::host {

// A view's elements, in row-major order.
class Elements {
 public:
  explicit Elements(View view);

  bool is_dense() const { return shape_.size() == 1 && strides_[0] == 1; }
  bool is_aligned() const { return reinterpret_cast<uintptr_t>(data_) % size_ == 0; }
  // For a dense view.
  std::byte* address(int64_t index) const { return data_ + index * size_; }

  void read(int64_t begin, int64_t count, std::byte* to) const;
  void write(int64_t begin, int64_t count, const std::byte* from) const;

 private:
  template <class Function>
  void for_each_run(int64_t begin, int64_t count, Function function) const;

  std::byte* data_;
  int64_t size_;
  Shape shape_;
  Ints strides_;
};

constexpr size_t most_inputs = 6;

struct Block {
  std::array<const std::byte*, most_inputs> inputs;
  std::byte* output;
  int64_t size;

  template <class T>
  const T* in(size_t index) const {
    return reinterpret_cast<const T*>(inputs.at(index));
  }
  template <class T>
  T* out() const {
    return reinterpret_cast<T*>(output);
  }
};

void for_each_block(ThreadPool& threads, std::initializer_list<View> inputs, View out,
                    const std::function<void(const Block&)>& kernel);

}  // namespace opdiff::host
