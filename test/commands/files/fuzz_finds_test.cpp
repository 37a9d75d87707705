#include "test/fuzz/targets.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

TEST_CASE("what the fuzzer has found is read or refused, and never breaks opdiff") {
  int finds = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(project_file("test/data/fuzz"))) {
    if (!entry.is_regular_file()) continue;
    INFO(entry.path().string());
    const FuzzTarget target = fuzz_targets().at(entry.path().parent_path().filename());
    CHECK_NOTHROW(target(read_file(entry.path())));
    ++finds;
  }
  CHECK(finds > 0);
}

}  // namespace
}  // namespace opdiff::test
