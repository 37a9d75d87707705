#include "test/fuzz/mutation.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>

#include <array>
#include <cstring>
#include <fstream>
#include <limits>
#include <random>
#include <vector>

namespace opdiff::test {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// One value of a field; the index of a single one is -1.
struct Spot {
  Message* message;
  const FieldDescriptor* field;
  int index;

  const Reflection& access() const { return *message->GetReflection(); }
  Message* inner() const {
    return index < 0 ? access().MutableMessage(message, field)
                     : access().MutableRepeatedMessage(message, field, index);
  }
  std::string text() const {
    return index < 0 ? access().GetString(*message, field)
                     : access().GetRepeatedString(*message, field, index);
  }
  template <class Single, class Repeated, class Value>
  void set(Single single, Repeated repeated, const Value& value) const {
    index < 0 ? (access().*single)(message, field, value)
              : (access().*repeated)(message, field, index, value);
  }
};

void list_spots(Message& message, std::vector<Spot>& spots) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool nests = field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
    const int size = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 1;
    for (int index = 0; index < (nests ? size : std::min(size, 8)); ++index) {
      const Spot spot{&message, field, field->is_repeated() ? index : -1};
      spots.push_back(spot);
      if (nests) list_spots(*spot.inner(), spots);
    }
  }
}

class Mutator {
 public:
  Mutator(Message& message, uint32_t seed) : random_(seed) { list_spots(message, spots_); }

  void mutate() {
    if (spots_.empty()) return;
    Spot spot = pick(spots_);
    // Names are most of a model, and its numbers the more telling.
    while (spot.field->cpp_type() >= FieldDescriptor::CPPTYPE_STRING && random_() % 2 == 0)
      spot = pick(spots_);
    random_() % 6 == 0 ? drop(spot) : change(spot);
  }

 private:
  template <class Range>
  typename Range::value_type pick(const Range& range) {
    return range.at(random_() % range.size());
  }

  int64_t whole() {
    constexpr std::array<int64_t, 9> large{
        INT64_MAX,        INT64_MIN,        INT32_MAX,        INT32_MIN, 65536,
        int64_t{1} << 32, int64_t{1} << 40, int64_t{1} << 62, 1000};
    return random_() % 3 == 0 ? pick(large) : static_cast<int64_t>(random_() % 14) - 3;
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    return pick(std::array{0.0F, -1.0F, 0.5F, 1e-30F, 7e4F, 1e10F, Limits::max(), Limits::lowest(),
                           Limits::infinity(), Limits::quiet_NaN()});
  }

  static void drop(const Spot& spot) {
    if (spot.index < 0) return spot.access().ClearField(spot.message, spot.field);
    const int last = spot.access().FieldSize(*spot.message, spot.field) - 1;
    spot.access().SwapElements(spot.message, spot.field, spot.index, last);
    spot.access().RemoveLast(spot.message, spot.field);
  }

  // A name becomes another of the model's; the data of a tensor get one new element.
  std::string new_text(const Spot& spot) {
    std::string text = spot.text();
    const auto plant = [&](auto value) {
      if (text.size() >= sizeof value)
        std::memcpy(&text[random_() % (text.size() / sizeof value) * sizeof value], &value,
                    sizeof value);
      return text;
    };
    if (spot.field->name() == "raw_data" || spot.field->name() == "tensor_content") {
      if (random_() % 4 == 0) return plant(real());
      return random_() % 3 == 0 ? plant(static_cast<int32_t>(whole())) : plant(whole());
    }
    const Spot other = pick(spots_);
    return other.field->cpp_type() == FieldDescriptor::CPPTYPE_STRING ? other.text() : "";
  }

  void change(const Spot& spot) {
    using R = Reflection;
    switch (spot.field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT64:
        if (spot.index >= 0 && random_() % 6 == 0)
          return spot.access().AddInt64(spot.message, spot.field, 1);
        return spot.set(&R::SetInt64, &R::SetRepeatedInt64, whole());
      case FieldDescriptor::CPPTYPE_INT32:
        return spot.set(&R::SetInt32, &R::SetRepeatedInt32, static_cast<int32_t>(whole()));
      case FieldDescriptor::CPPTYPE_FLOAT:
        return spot.set(&R::SetFloat, &R::SetRepeatedFloat, real());
      case FieldDescriptor::CPPTYPE_ENUM:
        return spot.set(&R::SetEnumValue, &R::SetRepeatedEnumValue,
                        static_cast<int>(random_() % 24));
      case FieldDescriptor::CPPTYPE_STRING:
        return spot.set(&R::SetString, &R::SetRepeatedString, new_text(spot));
      case FieldDescriptor::CPPTYPE_MESSAGE:
        if (spot.index >= 0)
          spot.access().AddMessage(spot.message, spot.field)->CopyFrom(*spot.inner());
        return;
      default: drop(spot);
    }
  }

  std::mt19937 random_;
  std::vector<Spot> spots_;
};

// From the schemas' descriptors, since ONNX's compiled one has no reflection.
std::unique_ptr<Message> new_message(const std::string& type) {
  namespace protobuf = google::protobuf;
  static protobuf::DescriptorPool pool;
  static protobuf::DynamicMessageFactory factory;
  if (pool.FindMessageTypeByName(type) == nullptr) {
    std::ifstream stream(OPDIFF_SCHEMAS, std::ios::binary);
    protobuf::FileDescriptorSet schemas;
    schemas.ParseFromIstream(&stream);
    for (const protobuf::FileDescriptorProto& schema : schemas.file()) pool.BuildFile(schema);
  }
  return std::unique_ptr<Message>(factory.GetPrototype(pool.FindMessageTypeByName(type))->New());
}

}  // namespace

bool mutate_model(const std::string& target, std::string& bytes, uint32_t seed) {
  if ((target != "onnx" && target != "tensorflow") || seed % 8 == 0) return false;
  const google::protobuf::LogSilencer silence;
  const auto message =
      new_message(target == "onnx" ? "opdiff.onnx.ModelProto" : "opdiff.tf.GraphDef");
  if (!message->ParseFromString(bytes)) return false;
  Mutator(*message, seed).mutate();
  return message->SerializeToString(&bytes);
}

void mutate_bytes(std::string& bytes, uint32_t seed) {
  if (bytes.empty()) return;
  std::mt19937 random(seed);
  // Headers, which hold the sizes, are mostly at the start.
  const size_t at =
      random() % (random() % 2 == 0 ? std::min<size_t>(bytes.size(), 128) : bytes.size());
  const size_t count = std::min<size_t>(1 + random() % 8, bytes.size() - at);
  switch (random() % 6) {
    case 0: bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 8); break;
    case 1: bytes.replace(at, count, count, "\x00\xff\x7f\x80"[random() % 4]); break;
    case 2: bytes.resize(at); break;
    case 3: bytes.erase(at, count); break;
    case 4: bytes.insert(at, bytes.substr(random() % bytes.size(), count)); break;
    default: {
      // A number in a text, which keeps its place.
      const size_t digit = std::min(bytes.find_first_of("0123456789", at), bytes.size() - 1);
      bytes[digit] = static_cast<char>('0' + random() % 10);
      if (random() % 2 == 0) bytes.insert(digit, random() % 20, '9');
    }
  }
}

}  // namespace opdiff::test
