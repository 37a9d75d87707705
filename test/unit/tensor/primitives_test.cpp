// One table for every backend. Small cases are worked by hand; large ones must lie inside the
// bound.

#include "tensor/primitives.h"

#include <doctest/doctest.h>

#include "kernel_check/bound_errors.h"
#include "ops/math/arithmetic.h"
#include "test/support/model.h"
#include "test/support/targets.h"

namespace opdiff::test {
namespace {

using namespace ops;
using Values = std::vector<double>;

constexpr double inf = INFINITY;
constexpr double nan = NAN;

struct Maker {
  Backend* backend;

  Tensor operator()(const Array& x) const { return widened(*backend, Tensor(*backend, x)); }
  Tensor operator()(const Shape& shape, const Values& values) const {
    return (*this)(floats(shape, values));
  }
  Tensor whole(const Shape& shape, const Ints& values) const {
    return (*this)(integers(shape, values));
  }
  Tensor grid() const { return (*this)({2, 3}, {1, 2, 3, 4, 5, 6}); }
  Tensor random(const Shape& shape, uint64_t seed = 1) const {
    return (*this)(noise(shape, -1, 1, seed));
  }
};

struct Worked {
  std::string name;
  std::function<Tensor(Maker)> compute;
  Values expected;
};

std::vector<Worked> worked_cases() {
  return {
      {"round to even",
       [](Maker m) { return unary(Unary::round_even, m({3}, {0.5, 1.5, -2.5})); },
       {0, 2, -2}},
      {"sign",
       [](Maker m) { return unary(Unary::sign, m({4}, {-3, 0, inf, nan})); },
       {-1, 0, 1, nan}},
      {"integer abs", [](Maker m) { return abs(m.whole({2}, {-7, 7})); }, {7, 7}},
      {"broadcast", [](Maker m) { return m.grid() - m({2, 1}, {1, 4}); }, {0, 1, 2, 0, 1, 2}},
      {"maximum passes NaN",
       [](Maker m) { return maximum(m({2}, {nan, 1}), m({2}, {1, nan})); },
       {nan, nan}},
      {"integer power",
       [](Maker m) { return binary(Binary::power, m.whole({}, {-3}), m.whole({}, {3})); },
       {-27}},
      {"select",
       [](Maker m) { return select(m.grid() < 3, m.grid(), m({}, {9})); },
       {1, 2, 9, 9, 9, 9}},
      {"saturating cast",
       [](Maker m) { return cast(m({3}, {-2.9, 1e20, nan}), DType::i32); },
       {-2, INT32_MAX, 0}},
      {"cast of a subnormal half",
       [](Maker m) {
         return cast(Tensor(*m.backend, make_array<Half>({2}, {{1}, {0xfc00}})), DType::f32);
       },
       {0x1p-24, -inf}},
      {"reversed copy",
       [](Maker m) { return flip(move_axis(m.grid(), 0, 1), 0); },
       {3, 6, 2, 5, 1, 4}},
      {"concat",
       [](Maker m) { return concat(Tensors{m.grid(), m({2, 1}, {7, 8})}, 1); },
       {1, 2, 3, 7, 4, 5, 6, 8}},
      {"gather", [](Maker m) { return take(m.grid(), 1, {-1, 0}); }, {3, 1, 6, 4}},
      {"the last scatter wins",
       [](Maker m) { return scatter_rows(m({2, 1}, {1, 2}), {0, 0}, m({2}, {5, 6}), {}); },
       {6, 2}},
      {"scatter sums",
       [](Maker m) { return scatter_rows(m({2, 1}, {1, 2}), {0, 0}, m({2}, {5, 6}), Reduce::sum); },
       {12, 2}},
      {"column products",
       [](Maker m) { return reduce_axis(Reduce::product, m.grid(), 0); },
       {4, 10, 18}},
      {"first extreme",
       [](Maker m) { return reduce_axis(Reduce::arg_maximum, m({2, 3}, {1, 7, 7, 9, 0, nan}), 1); },
       {1, 2}},
      {"scan", [](Maker m) { return scan(Reduce::sum, m.grid(), 1); }, {1, 3, 6, 4, 9, 15}},
      {"product",
       [](Maker m) { return matmul(m.grid(), move_axis(m.grid(), 0, 1)); },
       {14, 32, 32, 77}},
      {"integer product",
       [](Maker m) {
         return matmul(m.whole({2, 1, 2}, {1, 2, 3, 4}), m.whole({2, 2, 1}, {5, 6, 7, 8}));
       },
       {17, 53}},
      {"FP64 product",
       [](Maker m) {
         const Tensor x(*m.backend, make_array<double>({1, 1}, {1 + 0x1p-25}));
         return matmul(x, x);
       },
       {1 + 0x1p-24 + 0x1p-50}},
      {"product of no terms", [](Maker m) { return matmul(m({1, 0}, {}), m({0, 2}, {})); }, {0, 0}},
      {"empty", [](Maker m) { return exp(m({0, 3}, {})) + m({3}, {1, 2, 3}); }, {}},
      {"unfold",
       [](Maker m) {
         return unfold(reshape(m.grid(), {2, 1, 3}), {{2}, {2}, {1}, {1}, {0}, {2}}, 1, 3, -1);
       },
       {2, -1, 5, 3, 4, 6}},
  };
}

struct Bounded {
  std::string name;
  std::function<Tensor(Maker)> compute;
  Arithmetic arithmetic{};
};

Tensor special_values(Maker m) {
  return m({18}, {0, -0.0, 1, -1, 0.5, -0.3, 2, 3, 10, -10, 88, 1e4, 1e-40, -1e-30, 3e38, inf, -inf,
                  nan});
}

void add_products(std::vector<Bounded>& cases) {
  const std::vector<Arithmetic> kinds{
      {Format::fp32}, {Format::tf32}, {Format::fp16}, {Format::bf16}, {Format::fp16, Format::fp16}};
  const std::vector<std::pair<Shape, Shape>> shapes{
      {{1, 1}, {1, 1}},      {{37, 129}, {129, 65}},      {{5, 7, 33}, {33, 9}},
      {{7, 33}, {5, 33, 9}}, {{2, 1, 3, 17}, {4, 17, 1}}, {{70'000, 1, 2}, {70'000, 2, 1}},
      {{2, 3000}, {3000, 3}}};
  for (const Arithmetic kind : kinds) {
    for (const auto& pair : shapes) {
      const std::string name =
          fmt::format("{} by {} in {} with {} sums", to_string(pair.first), to_string(pair.second),
                      name_of(kind.operands), name_of(kind.accumulator));
      const auto by_columns = [](const Tensor& x) {
        return move_axis(dense(move_axis(x, -1, -2)), -1, -2);
      };
      cases.push_back(
          {name, [=](Maker m) { return matmul(m.random(pair.first), m.random(pair.second, 2)); },
           kind});
      cases.push_back({name + ", by columns",
                       [=](Maker m) {
                         return matmul(by_columns(m.random(pair.first)),
                                       by_columns(m.random(pair.second, 2)));
                       },
                       kind});
    }
  }
}

std::vector<Bounded> bounded_cases() {
  std::vector<Bounded> cases;
  for (uint8_t op = 0; op < static_cast<uint8_t>(Unary::count); ++op) {
    cases.push_back({fmt::format("unary {}", op), [op](Maker m) {
                       return unary(Unary{op},
                                    concat(Tensors{special_values(m), m(noise({999}, -9, 9))}, 0));
                     }});
  }
  for (uint8_t op = 0; op < static_cast<uint8_t>(Binary::count); ++op) {
    cases.push_back({fmt::format("binary {}", op), [op](Maker m) {
                       return binary(Binary{op}, insert_axis(special_values(m), 1),
                                     special_values(m));
                     }});
  }
  for (const Format accumulator : {Format::fp32, Format::fp16}) {
    for (const int64_t axis : {0, 1, 2}) {
      const auto x = [](Maker m) { return m.random({3, 1100, 35}); };
      const Arithmetic sums{Format::fp64, accumulator};
      cases.push_back({"sum", [=](Maker m) { return reduce_axis(Reduce::sum, x(m), axis); }, sums});
      cases.push_back(
          {"minimum", [=](Maker m) { return reduce_axis(Reduce::minimum, x(m), axis); }, sums});
      cases.push_back(
          {"running sum", [=](Maker m) { return scan(Reduce::sum, x(m), axis); }, sums});
    }
  }
  cases.push_back(
      {"more elements than a grid has threads", [](Maker m) { return -m.random({1'100'000}); }});
  add_products(cases);
  return cases;
}

TEST_SUITE_BEGIN("gpu");

TEST_CASE("every primitive gives the values worked by hand") {
  on_each_backend([](api::Devices&, Backend& backend) {
    const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    for (const Worked& row : worked_cases()) {
      CHECK_MESSAGE(std::ranges::equal(row.compute({&backend}).download().values<double>(),
                                       row.expected, same),
                    row.name);
    }
  });
}

TEST_CASE("rounding counts what the range loses") {
  on_each_backend([](api::Devices&, Backend& backend) {
    const Maker make{&backend};
    const auto [tensor, loss] =
        round_to({Format::fp16}, make({6}, {2049, 65520, -inf, 1e-9, 1e-7, 0}));
    CHECK(tensor.download().values<double>() == Values{2048, inf, -inf, 0, 0x1p-23, 0});
    CHECK(Ints{loss.overflowed, loss.flushed, loss.coarsened} == Ints{1, 1, 1});
    CHECK_FALSE(loss.wiped_out());
    CHECK(round_to({Format::fp16}, make({2}, {1e-9, 0})).loss.wiped_out());
  });
}

TEST_CASE("every primitive is inside its bound, on special values and odd shapes") {
  on_each_backend([](api::Devices& devices, Backend& backend) {
    for (const Bounded& row : bounded_cases()) {
      backend.set_arithmetic(row.arithmetic);
      devices.bounds.set_arithmetic(row.arithmetic);
      const BoundErrors fit = errors_against_bound(
          devices.threads, devices.bounds, row.compute({&devices.bounds}), row.compute({&backend}));
      CHECK_MESSAGE(fit.ratio <= 1, row.name, " gives ", fit.got, " for ", fit.expected, " at ",
                    fit.worst);
    }
  });
}

TEST_SUITE_END();

}  // namespace
}  // namespace opdiff::test
