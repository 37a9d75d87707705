// The short cuts for large tensors must give what the plain way gives.

#include <doctest/doctest.h>

#include <random>

#include "number/halves.h"
#include "ops/layers/attention.h"
#include "ops/layers/convolution.h"
#include "ops/layers/linear.h"
#include "tensor/large/deferred.h"
#include "tensor/large/slabs.h"
#include "tensor/primitives.h"
#include "tensor/statistics.h"
#include "test/support/model.h"
#include "test/support/targets.h"

namespace opdiff::test {
namespace {

Tensor drawn_on(Backend& backend, const Shape& shape, uint64_t seed = 1) {
  return widened(backend, Tensor(backend, noise(shape, -1, 1, seed)));
}

double drift_between(api::Devices& devices, const Tensor& a, const Tensor& b) {
  return compare(devices.threads, a.download(), b.download()).drift;
}

TEST_CASE("a list's items behave as a vector's, and a change leaves its copies alone") {
  std::mt19937 random(1);  // NOLINT(cert-msc*): the same on every run
  ListItems items;
  std::vector<ListItems::Item> expected;
  for (int turn = 0; turn < 400; ++turn) {
    const ListItems copy = items;
    const std::vector<ListItems::Item> before = expected;
    const auto item = std::make_shared<const Tensor>();
    const auto at = static_cast<int64_t>(random() % (expected.size() + 1));
    if (turn % 50 == 49) {
      items.resize(at + 3);
      expected.resize(at + 3);
    } else if (turn % 4 < 2 || at == items.size()) {
      items.insert(at, item);
      expected.insert(expected.begin() + at, item);
    } else if (turn % 4 == 2) {
      items.set(at, expected[at] = item);
      REQUIRE(items.changed_from(copy) == Ints{at});
    } else {
      items.erase(at);
      expected.erase(expected.begin() + at);
    }
    REQUIRE((items.all() == expected && copy.all() == before));
  }
}

TEST_CASE("every FP16 word is unpacked to its value, and packed again") {
  int wrong = 0;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    const double special = fraction == 0 ? INFINITY : NAN;
    const double finite =
        std::ldexp(fraction + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    const double value = (exponent == 31 ? special : finite) * (bits >> 15 == 0 ? 1 : -1);
    const float x = unpack_word(Half{static_cast<uint16_t>(bits)});
    const bool right = std::isnan(value) ? std::isnan(x) && (packed_bits<Half>(x) & 0x7fff) > 0x7c00
                                         : x == value && packed_bits<Half>(x) == bits;
    wrong += right ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("the largest finite size passes over infinities and NaN, in every type") {
  api::Devices devices({});
  for (const DType type : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const Array values = convert_array(floats({5}, {3, std::nan(""), -40, -HUGE_VAL, 0}), type);
    CHECK(largest_finite(Tensor(devices.emulated, values)) == 40);
  }
}

TEST_CASE("slabs cover a tensor once, in order, and leave whole the axes that they must") {
  for (const int64_t axes : {1, 2, 3}) {
    const Shape shape{3, 700, 1000};
    int64_t next = 0;
    Slabs{shape, axes}.for_each([&](const Slab& slab) {
      CHECK(slab.start == unravel(next, shape));
      CHECK(std::equal(shape.begin() + axes, shape.end(), slab.shape.begin() + axes));
      next += element_count(slab.shape);
    });
    CHECK(next == element_count(shape));
  }
}

TEST_CASE("a product reads a deferred operand as it would the converted one") {
  api::Devices devices({});
  for (Backend* backend :
       std::vector<Backend*>{&devices.reference, &devices.emulated, &devices.bounds}) {
    for (const DType type : {DType::f16, DType::bf16, DType::f32}) {
      // One byte into its memory, as it may lie in a file.
      const Array array = convert_array(noise({600, 7}, -1, 1), type);
      std::vector<std::byte> bytes(array.bytes() + 1);
      std::memcpy(&bytes[1], array.data.get(), array.bytes());
      const Tensor stored(*backend, Array{type, array.shape, {std::shared_ptr<void>(), &bytes[1]}});
      const Tensor lazy = stored.deferred(backend->real(), Format::bf16);
      const Tensor whole = round_to({Format::bf16}, widened(*backend, stored)).tensor;
      const Tensor x = drawn_on(*backend, {2, 5, 600});
      CHECK(drift_between(devices, matmul(x, whole), matmul(x, lazy)) < 1e-6);
      CHECK(drift_between(devices, matmul(x, widened(*backend, stored)),
                          matmul(x, stored.deferred(backend->real()))) < 1e-6);
      const auto turned = [&](const Tensor& y) {
        return matmul(ops::transposed(narrow(y, 1, 2, 4)), ops::transposed(x));
      };
      CHECK(drift_between(devices, turned(whole), turned(lazy)) < 1e-6);
    }
  }
}

TEST_CASE("a product that has no plain sums takes a large deferred operand in panels") {
  api::Devices devices({});
  Backend& backend = devices.bounds;
  const Tensor column(backend, noise({1 << 11, 1}, -1, 1));
  const Tensor row(backend, noise({1, 2100}, -1, 1, 2));
  const Tensor matrix =
      binary(Binary::add, moved_to(devices.emulated, column), moved_to(devices.emulated, row));
  const Tensor stored = moved_to(backend, matrix);
  const Tensor x = drawn_on(backend, {2, 1 << 11});
  const Tensor whole = matmul(x, widened(backend, stored));
  const Tensor lazy = matmul(x, stored.deferred(DType::f64));
  CHECK(drift_between(devices, whole, lazy) < 1e-13);
  const Array radii = devices.bounds.radii(whole);
  CHECK(radii.at<double>(4199) > 0);
  CHECK(compare(devices.threads, radii, devices.bounds.radii(lazy)).drift < 1e-5);
}

TEST_CASE("the depthwise kernel gives what unfolding does") {
  api::Devices devices({});
  const auto check = [&](const Shape& images, const Shape& weights, const ops::WindowSpec& window) {
    const auto on = [&](Backend& backend) {
      return ops::convolve(drawn_on(backend, images), drawn_on(backend, weights, 2),
                           drawn_on(backend, {weights[0]}, 3), {window, images[1]});
    };
    // The backend of the bounds has no such kernel.
    CHECK(drift_between(devices, on(devices.bounds), on(devices.reference)) < 1e-14);
    CHECK(drift_between(devices, on(devices.bounds), on(devices.emulated)) < 1e-6);
  };
  check({2, 3, 9, 11}, {3, 1, 3, 3}, {.pads = {1, 1, 1, 1}});
  check({1, 2, 14, 13}, {6, 1, 5, 2},
        {.strides = {2, 3}, .dilations = {1, 2}, .pads = {2, 0, 1, 4}});
  check({2, 2, 1, 2}, {2, 1, 3, 3}, {.strides = {4, 1}, .pads = {5, 1, 1, 1}});
  check({1, 4, 50}, {4, 1, 7}, {.strides = {2}, .dilations = {3}, .pads = {6, 0}});
}

TEST_CASE("attention in tiles gives what it does whole") {
  api::Devices devices({});
  Backend& backend = devices.reference;
  const Tensor queries = drawn_on(backend, {1, 8, 150, 4});
  const Tensor keys = drawn_on(backend, {1, 2, 520, 4}, 2);
  const Tensor values = drawn_on(backend, {1, 2, 520, 3}, 3);
  ops::Scoring scoring{.bias = drawn_on(backend, {150, 1}, 4),
                       .sinks = drawn_on(backend, {8, 1, 1})};
  scoring.allowed_rows = ops::keys_in_reach(index_tensor(backend, {}, {370}), 520, {40, 0});
  CHECK(drift_between(devices, ops::attend(queries, keys, values, scoring).values,
                      ops::attended_values(queries, keys, values, scoring)) < 1e-14);
}

}  // namespace
}  // namespace opdiff::test
