#include "reference/bound_backend.h"

#include <cstring>

#include <algorithm>
#include "core/error.h"
#include "tensor/primitives.h"

namespace opdiff {

std::shared_ptr<std::byte> BoundBackend::allocate(int64_t bytes) {
  const std::shared_ptr<std::byte> data = values_.allocate(bytes);
  buffers_[data.get()] = {bytes};
  return {data.get(), [this, data](std::byte* address) { buffers_.erase(address); }};
}

std::shared_ptr<std::byte> BoundBackend::upload(std::shared_ptr<const std::byte> host,
                                                int64_t bytes) {
  return values_.upload(std::move(host), bytes);
}

std::shared_ptr<const std::byte> BoundBackend::download(std::shared_ptr<std::byte> data,
                                                        int64_t bytes) {
  if (const auto* buffer = buffer_of(data.get()); buffer != nullptr && buffer->second.twin) {
    const std::span radii(buffer->second.twin.get() + (data.get() - buffer->first), bytes);
    if (std::ranges::any_of(radii, [](std::byte x) { return x != std::byte{0}; })) note_guess();
  }
  return data;
}

std::pair<std::byte* const, BoundBackend::Buffer>* BoundBackend::buffer_of(
    const std::byte* address) {
  auto found = buffers_.upper_bound(address);
  if (found == buffers_.begin()) return nullptr;
  --found;
  return std::less()(address, found->first + found->second.bytes) ? &*found : nullptr;
}

bool BoundBackend::is_exact(View x) {
  const auto* buffer = buffer_of(x.data);
  return buffer == nullptr || !buffer->second.twin;
}

View BoundBackend::radius(View x) {
  if (!is_exact(x)) return new_radius(x);
  if (x.shape.size() > no_strides_.size()) {
    throw UnsupportedError("a tensor of over {} axes", no_strides_.size());
  }
  return {reinterpret_cast<std::byte*>(&zero_), x.dtype, x.shape,
          IntSpan(no_strides_).first(x.shape.size())};
}

View BoundBackend::new_radius(View out) {
  auto& [start, buffer] = *buffer_of(out.data);
  if (!buffer.twin) {
    buffer.twin = values_.allocate(buffer.bytes);
    const bool whole = element_count(out.shape) * size_of(out.dtype) == buffer.bytes;
    if (!whole) std::memset(buffer.twin.get(), 0, buffer.bytes);
  }
  return {buffer.twin.get() + (out.data - start), out.dtype, out.shape, out.strides};
}

void BoundBackend::allow_anything(View out) {
  const Shape shape(out.shape.begin(), out.shape.end());
  values_.copy(full(values_, out.dtype, shape, radius::unbounded).view(), new_radius(out));
}

Tensor BoundBackend::borrowed(View x) {
  const Tensor first(values_, Array{x.dtype, {}, {std::shared_ptr<void>(), x.data}});
  return first.restrided({x.shape.begin(), x.shape.end()}, {x.strides.begin(), x.strides.end()});
}

Array BoundBackend::radii(const Tensor& x) { return clone(borrowed(radius(x.view()))).download(); }

Tensor BoundBackend::with_radii(const Array& values, const Array& radii) {
  Tensor x = clone(Tensor(*this, values));
  if (x.size() > 0) values_.copy(Tensor(values_, radii).view(), new_radius(x.view()));
  return x;
}

void BoundBackend::copy(View x, View out) {
  values_.copy(x, out);
  if (!is_exact(x) || !is_exact(out)) values_.copy(radius(x), new_radius(out));
}

void BoundBackend::gather(View x, View indices, View out) {
  values_.gather(x, indices, out);
  if (!is_exact(x)) values_.gather(radius(x), indices, new_radius(out));
}

void BoundBackend::unfold(const Window& window, int64_t first_column, double fill, View x,
                          View out) {
  values_.unfold(window, first_column, fill, x, out);
  if (!is_exact(x)) values_.unfold(window, first_column, 0, radius(x), new_radius(out));
}

}  // namespace opdiff
