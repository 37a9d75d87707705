#include "gpu/emulated/tensor_core.h"

#include <fstream>
#include <sstream>

#include "core/text.h"
#include "kernel_check/bound_errors.h"
#include "number/recipe.h"
#include "tensor/primitives.h"
#include "test/support/command.h"
#include "test/support/targets.h"

namespace opdiff::test {
namespace {

namespace fs = std::filesystem;
using Floats = std::vector<float>;

float dot(std::string_view gpu, Arithmetic arithmetic, Floats a, Floats b, float c = 0) {
  const auto matrix = [](float* data) {
    return host::Matrix{reinterpret_cast<std::byte*>(data), 1, 1};
  };
  multiply_on(*find_tensor_core(gpu), arithmetic,
              {DType::f32, 1, 1, std::ssize(a), matrix(a.data()), matrix(b.data()), matrix(&c)},
              host::Into::accumulate);
  return c;
}

TEST_CASE("a tensor core cuts each term to its own number of bits") {
  // Two terms of 2^-24 make one unit in 1's last place, unless they are cut away first.
  const Floats a{1, 0x1p-12F, 0x1p-12F};
  CHECK(dot("v100", {Format::fp16}, a, a) == 1);
  CHECK(dot("a100", {Format::fp16}, a, a) == 1 + 0x1p-23F);
  const Floats ones(5, 1);
  const Floats b{1, 0x1p-25F, 0x1p-25F, 0x1p-25F, 0x1p-25F};
  CHECK(dot("a100", {Format::bf16}, ones, b) == 1);
  CHECK(dot("h100", {Format::bf16}, ones, b) == 1 + 0x1p-23F);
}

TEST_CASE("a tensor core rounds toward zero into FP32, and to nearest into FP16") {
  CHECK(dot("h100", {Format::bf16}, {1, 3}, {1, 0x1p-25F}) == 1);
  CHECK(dot("h100", {Format::fp16, Format::fp16}, {1, 3}, {1, 0x1p-12F}) == 1 + 0x1p-10F);
  CHECK(dot("h100", {Format::fp16, Format::fp16}, {300}, {300}) == INFINITY);
  CHECK(std::isnan(dot("h100", {Format::fp16}, {INFINITY}, {0})));
}

TEST_CASE("an FP8 tensor core keeps 13 bits of its sum, until the B200") {
  const Floats a{16, 0x1p-3F, 0x1p-3F};
  const Floats b{16, 0x1p-2F, 0x1p-3F};
  CHECK(dot("ada", {Format::e4m3fn}, a, b) == 256 + 0x1p-5F);
  CHECK(dot("h100", {Format::e4m3fn}, a, b) == 256 + 0x1p-5F);
  CHECK(dot("b200", {Format::e4m3fn}, a, b) == 256 + 0x1p-5F + 0x1p-6F);
}

TEST_CASE("long products on every tensor core stay inside the bound") {
  api::Devices devices({});
  // Terms of one sign are the worst for a sum that truncates.
  const auto product = [](Backend& backend, double low, int64_t k) {
    const auto operand = [&](const Shape& shape, uint64_t seed) {
      return widened(backend, Tensor(backend, noise(shape, low, 1, seed)));
    };
    return matmul(operand({5, k}, 1), operand({k, 70}, 2));
  };
  for (const TensorCore& core : tensor_cores) {
    for (const Arithmetic kind :
         {Arithmetic{Format::fp16}, {Format::bf16}, {Format::tf32}, {Format::fp16, Format::fp16}}) {
      if (!core.takes(kind.operands)) continue;
      devices.emulated.follow(&core);
      devices.emulated.set_arithmetic(kind);
      devices.bounds.set_arithmetic(kind);
      for (const auto& [low, k] : {std::pair(0.0, 2), {0, 7}, {0, 4099}, {-1, 33}, {-1, 1000}}) {
        const BoundErrors fit =
            errors_against_bound(devices.threads, devices.bounds, product(devices.bounds, low, k),
                                 product(devices.emulated, low, k));
        CHECK(fit.ratio <= 1);
      }
    }
  }
}

TEST_CASE("--gpu-model shows the truncation that a plain sum hides") {
  Model model = Model()
                    .input("a", {"1", "3"})
                    .input("b", {"3", "1"})
                    .op("y", "MatMul", {"a", "b"})
                    .output("y");
  // The sum is three quarters of the way from 1 to the next FP32 value.
  const NamedArrays inputs{{"a", floats({1, 3}, {1, 3, 0})},
                           {"b", floats({3, 1}, {1, 0x1p-25, 0})}};
  const auto with = [&](Words flags) {
    flags.insert(flags.end(), {"--precision", "tf32"});
    return run(model, inputs, flags);
  };
  CHECK(with({}).target_max("y") == 1 + 0x1p-23);
  const Outcome modelled = with({"--gpu-model", "h100"});
  CHECK(modelled.target_max("y") == 1);
  expect(modelled, 0, "AGREE emulated h100 tf32");
  expect(with({"--gpu-model", "v100"}), 2, "v100 has no tensor cores for --precision tf32");
  expect(with({"--gpu-model", "a100", "--target", "cuda"}), 2, "asks for a GPU");
}

std::vector<Floats> read_words(const fs::path& path, int base) {
  std::vector<Floats> rows;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    Floats& row = rows.emplace_back();
    for (std::string word; words >> word;) {
      row.push_back(std::bit_cast<float>(static_cast<uint32_t>(std::stoul(word, nullptr, base))));
    }
  }
  return rows;
}

// Gives the number of vectors, after checking each.
size_t check_vectors(const fs::path& results) {
  const fs::path folder = results.parent_path();
  const std::string gpu = folder.parent_path().filename();
  const std::string type = folder.filename();
  const std::map<std::string, Format> formats{{"fp16", Format::fp16},
                                              {"bf16", Format::bf16},
                                              {"tf32", Format::tf32},
                                              {"E4M3", Format::e4m3fn},
                                              {"E5M2", Format::e5m2}};
  const bool half_sums = results.string().ends_with("fp16.txt");
  const Arithmetic arithmetic{formats.at(type), half_sums ? Format::fp16 : Format::fp32};
  const auto a = read_words(folder / fmt::format("a_{}_{}.txt", gpu, type), 16);
  const auto b = read_words(folder / fmt::format("b_{}_{}.txt", gpu, type), 16);
  const auto c = read_words(folder / fmt::format("c_{}_fp32.txt", gpu), 2);
  const auto d = read_words(results, 2);
  const radius::Grid grid(arithmetic.accumulator);
  int wrong = 0;
  int outside = 0;
  for (size_t at = 0; at < d.size(); ++at) {
    float start = half_sums ? widen(to_half(c.at(at).at(0))) : c.at(at).at(0);
    // These were measured with c = 0, whatever their file of c holds.
    if (gpu == "H100" && is_fp8(arithmetic.operands) && !half_sums) start = 0;
    const float got = dot(lowercase(gpu), arithmetic, a.at(at), b.at(at), start);
    wrong += std::bit_cast<uint32_t>(got) == std::bit_cast<uint32_t>(d[at].at(0)) ? 0 : 1;
    double exact = start;
    double size = std::abs(start);
    for (size_t term = 0; term < a[at].size(); ++term) {
      exact += double{a[at][term]} * b[at][term];
      size += std::abs(double{a[at][term]} * b[at][term]);
    }
    outside +=
        std::abs(got - exact) <= grid.summed(size, 0, static_cast<double>(a[at].size())) ? 0 : 1;
  }
  CHECK_MESSAGE(wrong == 0, results.filename().string(), " in ", type);
  // No kernel is held to a bound on FP8 operands.
  CHECK_MESSAGE((outside == 0 || is_fp8(arithmetic.operands)), results.filename().string(), " in ",
                type);
  return d.size();
}

// The measurements are other people's, and so are not in the repository.
TEST_CASE("the tensor-core model reproduces what was measured on GPUs" *
          doctest::skip(std::getenv("OPDIFF_TENSOR_CORE_VECTORS") == nullptr)) {
  size_t vectors = 0;
  for (const std::string_view folder : words_of(std::getenv("OPDIFF_TENSOR_CORE_VECTORS"), ":")) {
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.path().filename().string().starts_with("d_"))
        vectors += check_vectors(entry.path());
    }
  }
  MESSAGE(vectors, " vectors");
  CHECK(vectors > 0);
}

}  // namespace
}  // namespace opdiff::test
