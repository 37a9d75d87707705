// libFuzzer's entry points. OPDIFF_FUZZ_TARGET picks the parser.

#include <cstdlib>

#include "test/fuzz/mutation.h"
#include "test/fuzz/targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace {

std::string target_name() {
  const char* name = std::getenv("OPDIFF_FUZZ_TARGET");
  return name != nullptr ? name : "onnx";
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const opdiff::test::FuzzTarget target = opdiff::test::fuzz_targets().at(target_name());
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  static const std::string name = target_name();
  std::string bytes(reinterpret_cast<const char*>(data), size);
  if (!opdiff::test::mutate_model(name, bytes, seed)) return LLVMFuzzerMutate(data, size, most);
  return bytes.size() <= most ? bytes.copy(reinterpret_cast<char*>(data), most) : size;
}
