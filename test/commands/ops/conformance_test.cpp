// A wrong lowering is wrong on both sides, so only values from outside can show it.

#include <onnx.pb.h>

#include <fstream>
#include <set>

#include "import/onnx/types.h"
#include "io/tensors/npy.h"
#include "io/wire.h"
#include "test/support/command.h"
#include "test/support/targets.h"

namespace opdiff::test {
namespace {

namespace fs = std::filesystem;

Array tensor_in(std::string_view bytes) {
  onnx::TensorProto tensor;
  REQUIRE(tensor.ParseFromString(std::string(bytes)));
  return adopt_array(onnx::dtype_from_code(tensor.data_type()),
                     {tensor.dims().begin(), tensor.dims().end()},
                     io::own_bytes(tensor.raw_data()).data);
}

// A tensor, or the items of a sequence. Throws UnsupportedError for anything else.
NamedArrays read_value(const onnx::ValueInfoProto& info, const fs::path& path) {
  const std::string bytes = read_file(path);
  if (!info.type().has_sequence_type()) {
    onnx::dtype_from_code(info.type().tensor_type().elem_type());
    return {{info.name(), tensor_in(bytes)}};
  }
  std::vector<Array> items;
  for (std::string_view rest = bytes; !rest.empty();) {
    if (const io::WireField field = io::take_field(rest); field.number == 3)
      items.push_back(tensor_in(field.payload));
  }
  return as_named(info.name(), make_sequence(DType::f32, items));
}

// ONNX's own tolerance, with an absolute part for FP32's cancellation in the expected values.
bool matches(const Array& got, const Array& expected) {
  const auto close = [](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           std::abs(a - b) <= 1e-5 + 1e-3 * std::abs(b);
  };
  return got.shape == expected.shape &&
         std::ranges::equal(got.values<double>(), expected.values<double>(), close);
}

// Gives "pass", "wrong", "alarm", "outside" (of a bound), "refused" or "unsupported".
std::string try_case(const fs::path& folder, Words flags) {
  onnx::ModelProto model;
  REQUIRE(model.ParseFromString(read_file(folder / "model.onnx")));
  const auto data = [&](const char* kind, int index) {
    return folder / "test_data_set_0" / fmt::format("{}_{}.pb", kind, index);
  };
  const Scratch scratch;
  flags.insert(flags.end(), {"--threads", "1"});
  for (int index = 0; index < model.graph().input_size(); ++index) {
    const onnx::ValueInfoProto& input = model.graph().input(index);
    try {
      for (const NamedArray& part : read_value(input, data("input", index))) {
        flags.push_back("--inputs=" + part.name + '=' +
                        scratch.write(std::to_string(flags.size()), io::format_npy(part.array)));
      }
    } catch (const UnsupportedError&) {
      continue;  // opdiff must say so too
    }
  }
  const Outcome outcome = run_file(folder / "model.onnx", flags);
  if (outcome.exit == 2) return "refused";
  // Empty outputs give no verdict, but they must have the right shapes.
  const bool is_empty = outcome.says("leaves every output empty");
  if (outcome.exit == 3 && !outcome.report.is_null() && !is_empty) return "unsupported";
  for (int index = 0; index < model.graph().output_size(); ++index) {
    for (const NamedArray& part : read_value(model.graph().output(index), data("output", index))) {
      if (!matches(outcome.saved.at(part.name), part.array)) return "wrong";
    }
  }
  const auto is_wrong = [](const std::string& finding) {
    return finding.find("wrong-result") != std::string::npos;
  };
  if (std::ranges::any_of(outcome.findings(), is_wrong)) return "outside";
  // A low precision may well diverge, as long as each kernel is right.
  const bool narrowed = std::ranges::count(flags, "--precision") > 0;
  return outcome.exit == 0 || is_empty || narrowed || outcome.blame().starts_with("invalid")
             ? "pass"
             : "alarm";
}

void check_all_cases(const Words& flags) {
  const std::string bundled = project_file("onnx-testdata");
  const fs::path data = fs::exists(bundled) ? bundled : OPDIFF_ONNX_TESTDATA;
  std::map<std::string, std::string> exceptions;
  std::ifstream list(project_file("test/data/conformance-exceptions.txt"));
  for (std::string line; std::getline(list, line);) {
    const size_t space = line.find(' ');
    if (!line.empty() && line[0] != '#') exceptions[line.substr(space + 1)] = line.substr(0, space);
  }
  int passed = 0;
  for (const auto& entry : fs::directory_iterator(data / "node")) {
    const std::string name = entry.path().filename();
    const std::string outcome = try_case(entry.path(), flags);
    CHECK_MESSAGE(outcome == (exceptions.contains(name) ? exceptions[name] : "pass"), outcome, " ",
                  name);
    passed += outcome == "pass" ? 1 : 0;
  }
  CHECK(passed > 850);
}

TEST_CASE("ONNX's node tests pass, but for those on the list of exceptions") {
  check_all_cases({});
}

TEST_CASE("on CUDA, every op of ONNX's node tests is inside its bound" *
          doctest::test_suite("gpu")) {
  on_each_cuda([] {
    check_all_cases({"--target", "cuda"});
    check_all_cases(fp16({"--target", "cuda"}));
  });
}

}  // namespace
}  // namespace opdiff::test
