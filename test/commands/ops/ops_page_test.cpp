// `make ops-page` writes the page, by running this test with OPDIFF_WRITE_OPS_PAGE set.

#include <fstream>

#include "import/onnx/ops/op_table.h"
#include "import/tensorflow/ops/op_table.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

std::string section(std::string_view heading, const std::vector<std::string_view>& types) {
  constexpr size_t width = 100;
  std::string text = fmt::format("\n## {}\n\n", heading);
  std::string line = fmt::format("{} ops:", types.size());
  for (const std::string_view& type : types) {
    const bool breaks = line.size() + type.size() + 2 > width;
    if (breaks) text += std::exchange(line, "") + '\n';
    line += fmt::format("{}{}{}", breaks ? "" : " ", type, &type == &types.back() ? '.' : ',');
  }
  return text + line + '\n';
}

TEST_CASE("the page of ops is the one that the op tables give") {
  const std::string page =
      "# Supported ops\n\n`make ops-page` writes this from the op tables. [ONNX](onnx.md) and\n"
      "[TensorFlow](tensorflow.md) list the forms that are not supported.\n" +
      section("ONNX", onnx::supported_ops()) +
      section("ONNX Runtime, domain com.microsoft", onnx::supported_ops(onnx::runtime_domain)) +
      section("TensorRT, domain trt", onnx::supported_ops(onnx::tensorrt_domain)) +
      section("TensorFlow", tf::supported_ops());
  if (std::getenv("OPDIFF_WRITE_OPS_PAGE") != nullptr)
    std::ofstream(project_file("docs/reference/ops.md")) << page;
  CHECK(read_file(project_file("docs/reference/ops.md")) == page);
}

}  // namespace
}  // namespace opdiff::test
