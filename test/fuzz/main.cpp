// libFuzzer's entry points. OPDIFF_FUZZ_TARGET picks the parser.

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>

#include <cstdlib>
#include <fstream>

#include "test/fuzz/mutation.h"
#include "test/fuzz/targets.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace {

namespace protobuf = google::protobuf;

std::string target_name() {
  const char* name = std::getenv("OPDIFF_FUZZ_TARGET");
  return name != nullptr ? name : "onnx";
}

// From the schemas' descriptors, since ONNX's compiled one has no reflection.
std::unique_ptr<protobuf::Message> new_message(const std::string& type) {
  static protobuf::DescriptorPool pool;
  static protobuf::DynamicMessageFactory factory;
  if (pool.FindMessageTypeByName(type) == nullptr) {
    std::ifstream stream(OPDIFF_SCHEMAS, std::ios::binary);
    protobuf::FileDescriptorSet schemas;
    schemas.ParseFromIstream(&stream);
    for (const protobuf::FileDescriptorProto& schema : schemas.file()) pool.BuildFile(schema);
  }
  return std::unique_ptr<protobuf::Message>(
      factory.GetPrototype(pool.FindMessageTypeByName(type))->New());
}

size_t mutate_message(protobuf::Message& message, uint8_t* data, size_t size, size_t most,
                      unsigned seed) {
  const protobuf::LogSilencer silence;
  if (seed % 8 == 0 || !message.ParseFromArray(data, static_cast<int>(size)))
    return LLVMFuzzerMutate(data, size, most);
  opdiff::test::mutate_a_field(message, seed);
  return message.SerializeToArray(data, static_cast<int>(most)) ? message.ByteSizeLong() : size;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const opdiff::test::FuzzTarget target = opdiff::test::fuzz_targets().at(target_name());
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  static const std::string name = target_name();
  if (name == "onnx")
    return mutate_message(*new_message("opdiff.onnx.ModelProto"), data, size, most, seed);
  if (name == "tensorflow")
    return mutate_message(*new_message("opdiff.tf.GraphDef"), data, size, most, seed);
  return LLVMFuzzerMutate(data, size, most);
}
