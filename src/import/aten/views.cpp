#include "import/aten/views.h"

#include <algorithm>

#include "tensor/primitives.h"

namespace opdiff::aten {
namespace {

void require_inside(const Placement& place, int64_t size) {
  bool fits =
      place.strides.size() == place.shape.size() && place.offset >= 0 && place.offset < size;
  int64_t room = size - 1 - place.offset;
  for (size_t axis = 0; fits && axis < place.shape.size(); ++axis) {
    const int64_t steps = place.shape[axis] - 1;
    const int64_t stride = place.strides[axis];
    fits = steps >= 0 && stride >= 0 && (steps == 0 || stride <= room / steps);
    if (fits) room -= steps * stride;
  }
  if (!fits) throw InputError("a view of shape {} lies outside its memory", to_string(place.shape));
}

// The axes from the slowest to the fastest.
Ints memory_order(const Placement& place) {
  Ints order = iota(0, std::ssize(place.shape));
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t axis) { return place.strides[axis]; });
  return order;
}

Tensor part_at(const Tensor& memory, const Placement& place) {
  return memory.restrided(place.shape, place.strides, place.offset);
}

}  // namespace

Lowering view_lowering(const std::vector<Placement>& inputs, const Placement& result,
                       int64_t size) {
  require_inside(result, size);
  for (const Placement& place : inputs) require_inside(place, size);
  if (inputs.empty() || element_count(inputs[0].shape) != size)
    throw InputError("the first input of a view must fill its memory");
  return [=](const Operands& in) -> Results {
    for (size_t at = 0; at < inputs.size(); ++at) {
      if (in[at].shape() != inputs[at].shape)
        throw OpError("it was taped on {}, and got {}", to_string(inputs[at].shape),
                      to_string(in[at].shape()));
    }
    Tensor memory = dense(permute(in[0], memory_order(inputs[0])));
    if (inputs.size() > 1) memory = clone(cast(memory, in[1].dtype()));
    for (size_t at = 1; at < inputs.size(); ++at)
      copy_into(part_at(memory, inputs[at]), cast(in[at], memory.dtype()));
    return part_at(memory, result);
  };
}

}  // namespace opdiff::aten
