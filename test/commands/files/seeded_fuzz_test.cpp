#include <fnmatch.h>

#include <fstream>
#include <random>

#include "test/fuzz/mutation.h"
#include "test/fuzz/targets.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

struct Campaign {
  const char* target;
  int inputs;
  Words patterns;  // of its first inputs' paths
};

Words files_like(const Words& patterns) {
  constexpr uintmax_t largest = 40'000;
  Words paths;
  for (const std::string& root : {project_file("test/data"), project_file("samples"),
                                  std::string(OPDIFF_ONNX_TESTDATA "/node")}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
      const auto matches = [&](const std::string& x) {
        return fnmatch(x.c_str(), entry.path().c_str(), 0) == 0;
      };
      if (std::ranges::any_of(patterns, matches) && entry.is_regular_file() &&
          entry.file_size() <= largest)
        paths.push_back(entry.path());
    }
  }
  std::ranges::sort(paths);
  return paths;
}

// Only test/sanitize/check runs it, since without a sanitizer it would see little.
TEST_CASE("seeded mutations of each kind of file are read or refused" * doctest::skip()) {
  const std::vector<Campaign> campaigns{
      {"checkpoint", 5000, {"*.index", "*/checkpoint"}},
      {"hdf5", 40, {"*-1.h5", "*/dump.h5"}},
      {"npy", 5000, {"*.npy"}},
      {"npz", 3000, {"*/test/data/*inputs.npz"}},
      {"onnx", 2000, {"*/model.onnx"}},
      {"polygraphy", 3000, {"*/polygraphy*.json"}},
      {"report", 1000, {"*/report-*.json"}},
      {"safetensors", 5000, {"*.safetensors", "*/safetensors/*"}},
      {"tensorflow", 500, {"*.meta", "*/saved_model.pb", "*/samples/*.pb"}},
      {"tensorproto", 5000, {"*.tensorproto", "*/test_cast*/input_0.pb"}}};
  for (const auto& [target, inputs, patterns] : campaigns) {
    const Words paths = files_like(patterns);
    REQUIRE_FALSE(paths.empty());
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same inputs on every run
    for (int count = 0; count < inputs; ++count) {
      std::string bytes = read_file(paths[random() % paths.size()]);
      for (auto more = 1 + random() % 3; more > 0; --more) {
        if (!mutate_model(target, bytes, random())) mutate_bytes(bytes, random());
      }
      // A sanitizer ends the process.
      std::ofstream("fuzzed-input", std::ios::binary) << bytes;
      INFO("input ", count, " for ", std::string(target));
      REQUIRE_NOTHROW(fuzz_targets().at(target)(bytes));
    }
  }
}

}  // namespace
}  // namespace opdiff::test
