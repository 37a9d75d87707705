#include "ops/math/bits.h"

#include <algorithm>
#include <bit>

#include "core/error.h"
#include "tensor/primitives.h"

namespace opdiff::ops {
namespace {

Ints whole_numbers(const Tensor& x) {
  if (is_float(x.dtype())) throw OpError("it takes integers");
  return x.download().values<int64_t>();
}

int64_t bits_of_group(const Packing& how) {
  uint64_t count = 1;
  for (int64_t digit = 0; digit < how.group || digit == 0; ++digit) {
    if (how.radix < 2 || how.group < 1 || count > static_cast<uint64_t>(INT64_MAX / how.radix))
      throw OpError("it cannot hold groups of {} digits of radix {}", how.group, how.radix);
    count *= how.radix;
  }
  return static_cast<int64_t>(std::bit_width(count - 1));
}

// `convert` fills a line of `length` zeros from a line of x.
Tensor map_lines(const Tensor& x, int64_t axis, int64_t length,
                 const std::function<void(IntSpan, std::span<int64_t>)>& convert) {
  const Tensor lines = move_axis(x, axis, -1);
  const Ints from = whole_numbers(lines);
  Shape shape = lines.shape();
  shape.back() = length;
  Ints to(element_count(shape));
  for (int64_t line = 0; line * length < std::ssize(to); ++line)
    convert(IntSpan(from).subspan(line * x.size(axis), x.size(axis)),
            std::span(to).subspan(line * length, length));
  return move_axis(index_tensor(x.backend(), shape, std::move(to)), -1, axis);
}

}  // namespace

Tensor combine_bits(const Tensor& a, const Tensor& b,
                    const std::function<int64_t(int64_t, int64_t)>& combine) {
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  Ints values = whole_numbers(broadcast_to(a, shape));
  std::ranges::transform(values, whole_numbers(broadcast_to(b, shape)), values.begin(), combine);
  return index_tensor(a.backend(), shape, std::move(values));
}

Tensor shift_bits(const Tensor& x, const Tensor& amounts, DType type, bool leftward) {
  return combine_bits(x, amounts, [=](int64_t value, int64_t amount) -> int64_t {
    const bool fills = !leftward && value < 0 && type != DType::u64;
    if (amount < 0 || amount >= 8 * size_of(type)) return fills ? -1 : 0;
    const auto word = static_cast<uint64_t>(value);
    if (fills) return value >> amount;
    return static_cast<int64_t>(leftward ? word << amount : word >> amount);
  });
}

Tensor reinterpret(const Tensor& x, DType from, DType to) {
  const Array stored = convert_array(x.download(), from);
  return widened(x.backend(), {x.backend(), adopt_array(to, stored.shape, stored.data)});
}

Tensor pack_digits(const Tensor& digits, const Packing& how) {
  const int64_t width = bits_of_group(how);
  const int64_t groups = ceil_div(digits.size(how.axis), how.group);
  return map_lines(
      digits, how.axis, ceil_div(groups * width, how.word_bits),
      [&](IntSpan from, std::span<int64_t> to) {
        for (int64_t group = 0; group < groups; ++group) {
          uint64_t code = 0;
          for (int64_t at = std::min((group + 1) * how.group, std::ssize(from)) - 1;
               at >= group * how.group; --at)
            code = code * how.radix + from[at];
          for (int64_t bit = group * width; bit < (group + 1) * width; ++bit, code >>= 1)
            to[bit / how.word_bits] |= static_cast<int64_t>(code & 1) << bit % how.word_bits;
        }
      });
}

Tensor unpack_digits(const Tensor& words, int64_t count, const Packing& how) {
  const int64_t width = bits_of_group(how);
  const int64_t length = words.size(how.axis);
  if (count < 0 || count > length * how.word_bits ||
      ceil_div(ceil_div(count, how.group) * width, how.word_bits) != length)
    throw OpError("{} words do not hold {} digits", length, count);
  return map_lines(words, how.axis, count, [&](IntSpan from, std::span<int64_t> to) {
    for (int64_t group = 0; group * how.group < count; ++group) {
      int64_t code = 0;
      for (int64_t bit = (group + 1) * width - 1; bit >= group * width; --bit)
        code = 2 * code + (from[bit / how.word_bits] >> bit % how.word_bits & 1);
      for (int64_t at = group * how.group; at < std::min((group + 1) * how.group, count);
           ++at, code /= how.radix)
        to[at] = code % how.radix;
    }
  });
}

}  // namespace opdiff::ops
