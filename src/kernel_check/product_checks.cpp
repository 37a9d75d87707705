#include "kernel_check/product_checks.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "core/error.h"
#include "tensor/primitives.h"

namespace opdiff {
namespace {

// The operands repeat, so that the expected values cost little. A prime period lines up with no
// power of two at which an index could wrap.
constexpr int64_t period = 1021;

struct ProductShape {
  std::string_view what;
  int64_t batches;
  int64_t m;
  int64_t k;
  int64_t n;
  std::vector<Arithmetic> on_gpu;
  bool on_cpu = true;
  bool transposed = false;  // the first operand lies by columns
  bool biased = false;      // column j gets j % 4 added

  // Products repeat if there are several, and else the rows of the first operand.
  int64_t count() const { return batches > 1 ? batches : m; }
  int64_t distinct() const { return std::min(count(), period); }
};

std::vector<ProductShape> product_shapes() {
  const Arithmetic fp32{Format::fp32};
  const Arithmetic tf32{Format::tf32};
  const Arithmetic fp16{Format::fp16};
  const Arithmetic bf16{Format::bf16};
  const Arithmetic half_sums{Format::fp16, Format::fp16};
  const auto whole = [](Arithmetic x) {
    x.is_one_product = true;
    return x;
  };
  const Arithmetic fp8{.operands = Format::e4m3fn, .holds_codes = true};
  const Arithmetic fast_fp8{.operands = Format::e4m3fn, .holds_codes = true, .sums_fast = true};
  constexpr int64_t over_2_21 = (1 << 21) + 1;
  return {
      {"1,474,560 products of 16x8 by 8x1", 1'474'560, 16, 8, 1, {fp32, fp16}},
      {"70,000 products of 1x1 by 1x1", 70'000, 1, 1, 1, {fp32}},
      {"70,000 products of 8x8 by 8x8",
       70'000,
       8,
       8,
       8,
       {fp32, tf32, fp16, half_sums, bf16, whole(fp32), whole(fp16), whole(bf16)}},
      {"over 2^21 rows", 1, over_2_21, 8, 8, {fp32, fp16, whole(fp16)}},
      {"a sum of over 2^21 terms", 1, 2, over_2_21, 2, {fp32, fp16}},
      {"a sum of 100,003 terms, which no split divides",
       1,
       16,
       100'003,
       16,
       {fp32, tf32, fp16, bf16, whole(fp32), whole(fp16), whole(bf16)}},
      {.what = "1,031 rows of 24 terms, with a bias",
       .batches = 1,
       .m = 1031,
       .k = 24,
       .n = 72,
       .on_gpu = {whole(fp32), whole(tf32), whole(fp16), whole(bf16)},
       .on_cpu = false,
       .biased = true},
      {"131 rows of 500 terms, in sizes that need padding",
       1,
       131,
       500,
       37,
       {fp8, fast_fp8},
       false},
      {"a transposed operand of over 2^31 elements",
       1,
       2042 * period,
       1031,
       2,
       {fp32},
       false,
       true},
  };
}

struct Sample {
  Array a;
  Array b;
  std::vector<double> product;
};

Sample sample_for(const ProductShape& shape) {
  std::mt19937 random(period);
  const auto draw = [&](const Shape& sizes) {
    return generate_array(DType::u8, sizes, [&](int64_t) { return random() % 4; });
  };
  const bool batched = shape.batches > 1;
  const int64_t rows = batched ? shape.m : 1;
  Sample sample{draw({shape.distinct(), rows, shape.k}),
                draw({batched ? shape.distinct() : 1, shape.k, shape.n})};
  const auto* a = reinterpret_cast<const uint8_t*>(sample.a.data.get());
  const auto* b = reinterpret_cast<const uint8_t*>(sample.b.data.get());
  for (int64_t row = 0; row < shape.distinct() * rows; ++row) {
    const uint8_t* matrix = b + (batched ? row / rows * shape.k * shape.n : 0);
    for (int64_t column = 0; column < shape.n; ++column) {
      int64_t sum = shape.biased ? column % 4 : 0;
      for (int64_t term = 0; term < shape.k; ++term) {
        sum += int64_t{a[row * shape.k + term]} * matrix[term * shape.n + column];
      }
      sample.product.push_back(static_cast<double>(sum));
    }
  }
  return sample;
}

// The entries of an axis, over and over.
Tensor repeated(const Tensor& x, int64_t axis, int64_t count) {
  Shape copies = insert_axis(x, axis).shape();
  copies[axis] = ceil_div(count, x.size(axis));
  Shape merged = x.shape();
  merged[axis] *= copies[axis];
  return narrow(reshape(broadcast_to(insert_axis(x, axis), copies), merged), axis, 0, count);
}

// A long sum that comes back in 16 bits is scaled into their range, and cannot be exact.
bool is_rounded(const ProductShape& shape, const Arithmetic& how) {
  return how.is_one_product && how.operands < Format::tf32 && 9 * shape.k + 3 > 256;
}

double scale_for(const ProductShape& shape, const Arithmetic& how) {
  return is_rounded(shape, how) ? 0x1p-10 : 1;
}

Array multiplied(Backend& backend, const ProductShape& shape, const Sample& sample) {
  const Format format = backend.arithmetic().operands;
  const auto uploaded = [&](const Array& x) {
    return cast(Tensor(backend, x), format == Format::fp64 ? DType::f64 : DType::f32)
        .known_to_fit(format);
  };
  const Tensor a = uploaded(sample.a);
  const Tensor b = uploaded(sample.b);
  const Tensor bias =
      shape.biased
          ? uploaded(generate_array(DType::u8, {shape.n}, [](int64_t at) { return at % 4; }))
          : Tensor();
  const auto product = [&](const Tensor& left, const Tensor& right) {
    const Tensor whole =
        whole_product(left, right, scale_for(shape, backend.arithmetic()), bias, 1);
    return (whole ? whole : matmul(left, right)).download();
  };
  if (shape.batches > 1)
    return product(repeated(a, 0, shape.batches), repeated(b, 0, shape.batches));
  const Tensor rows = entry(a, 1, 0);
  const Tensor left = shape.transposed
                          ? move_axis(repeated(move_axis(rows, 0, 1), 1, shape.m), 0, 1)
                          : repeated(rows, 0, shape.m);
  return product(left, entry(b, 0, 0));
}

using Faults = std::optional<fact::CheckDetail>;

Faults faults_in(const Array& got, const ProductShape& shape, const Sample& sample,
                 const Arithmetic& how) {
  const int64_t size = got.size();
  const auto expected = [&](int64_t at) {
    return sample.product[at % sample.product.size()] * scale_for(shape, how);
  };
  // Each part of a split sum may be rounded as it is added.
  const double slack = is_rounded(shape, how) ? 16 * traits(how.operands).unit_roundoff() : 0;
  int64_t wrong = 0;
  int64_t first = 0;
  for (int64_t at = 0; at < size; ++at) {
    if (!(std::abs(got.at<double>(at) - expected(at)) <= slack * expected(at)) && wrong++ == 0)
      first = at;
  }
  if (wrong == 0) return {};
  return fact::WrongProducts{wrong,
                             size,
                             shape.batches > 1,
                             first / (size / shape.count()),
                             got.at<double>(first),
                             expected(first)};
}

template <class Test>
ProductCheck run_check(ProductCheck check, Test faults) {
  const auto start = std::chrono::steady_clock::now();
  try {
    check.detail = faults();
    if (check.detail) check.outcome = CheckOutcome::wrong;
  } catch (const LimitError& limit) {
    check.outcome = CheckOutcome::skipped;
    check.detail = fact::Text{limit.what()};
  } catch (const UnsupportedError& lack) {
    check.outcome = CheckOutcome::skipped;
    check.detail = fact::Text{lack.what()};
  } catch (const DeviceError& error) {
    check.outcome = CheckOutcome::failed_to_run;
    check.detail = fact::Text{error.what()};
  }
  check.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return check;
}

std::string label_of(const Arithmetic& how) {
  std::string label(how.holds_codes ? "fp8" : name_of(how.operands));
  if (how.accumulator == Format::fp16) label += " with fp16 sums";
  if (how.sums_fast) label += " with fast sums";
  return how.is_one_product ? label + " as frameworks call it" : label;
}

void check_shapes(Backend& backend, bool gpu, DoctorReport& report, Monitor& monitor) {
  const StageTimer timer(monitor, gpu ? Stage::gpu_products : Stage::cpu_products);
  const std::vector<ProductShape> shapes = product_shapes();
  const std::vector<Arithmetic> on_cpu{{Format::fp32}, {Format::fp64}};
  for (const ProductShape& shape : shapes) {
    if (!gpu && !shape.on_cpu) continue;
    monitor.show_progress(&shape - shapes.data(), std::ssize(shapes));
    const Sample sample = sample_for(shape);
    for (const Arithmetic arithmetic : gpu ? shape.on_gpu : on_cpu) {
      backend.set_arithmetic(arithmetic);

      report.checks.push_back(
          run_check({gpu ? "gpu" : "cpu", std::string(shape.what), label_of(arithmetic)}, [&] {
            return faults_in(multiplied(backend, shape, sample), shape, sample, arithmetic);
          }));
    }
  }
}

// 1 + 2^-20 times the identity stays so in FP32, and becomes 1 in TF32.
bool cuts_to_tf32(Backend& backend, Format asked) {
  constexpr int64_t side = 512;
  const auto square = [&](const auto& element) {
    // Claiming that it fits keeps opdiff from rounding it before the library can.
    return Tensor(backend, generate_array(DType::f32, {side, side}, element)).known_to_fit(asked);
  };
  backend.set_arithmetic({asked});
  const Tensor product = matmul(square([](int64_t) { return 1 + 0x1p-20; }),
                                square([](int64_t at) { return at % (side + 1) == 0 ? 1 : 0; }));
  return std::ranges::count(product.download().values<double>(), 1 + 0x1p-20) < side * side;
}

}  // namespace

void check_cpu(Backend& backend, DoctorReport& report, Monitor& monitor) {
  check_shapes(backend, false, report, monitor);
}

void check_gpu(Backend& backend, DoctorReport& report, Monitor& monitor) {
  check_shapes(backend, true, report, monitor);
  report.checks.push_back(run_check({"gpu", "all the digits of 1 + 2^-20", "fp32"}, [&] {
    const bool unasked = cuts_to_tf32(backend, Format::fp32);
    report.tf32_unasked = unasked;
    report.tf32_when_asked = cuts_to_tf32(backend, Format::tf32);
    return unasked ? Faults(fact::LosesDigits()) : std::nullopt;
  }));
}

}  // namespace opdiff
