#include "import/onnx/wire.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.h"
#include "io/wire.h"

namespace opdiff::onnx {
namespace {

// Three messages make one level of If or Loop. Protobuf's own parser stops at 100.
constexpr int deepest = 90;

enum class Message : uint8_t { model, function, graph, node, attribute, sparse, tensor, raw_data };

struct Nesting {
  Message parent;
  uint64_t field;
  Message child;
};

// Every way from a model down to raw data, by the field numbers in onnx.proto.
constexpr std::array<Nesting, 13> nestings{{
    {Message::model, 25, Message::function},
    {Message::function, 7, Message::node},
    {Message::function, 11, Message::attribute},
    {Message::model, 7, Message::graph},
    {Message::graph, 1, Message::node},
    {Message::graph, 5, Message::tensor},
    {Message::graph, 15, Message::sparse},
    {Message::node, 5, Message::attribute},
    {Message::attribute, 5, Message::tensor},
    {Message::attribute, 6, Message::graph},
    {Message::attribute, 22, Message::sparse},
    {Message::sparse, 1, Message::tensor},
    {Message::tensor, 9, Message::raw_data},
}};

std::string outline(Message kind, std::string_view text, std::string_view file, int depth) {
  if (depth > deepest) throw InputError("its graphs nest more than {} deep", deepest / 3 - 1);
  if (kind == Message::raw_data) {
    const Extent extent{static_cast<uint64_t>(text.data() - file.data()), text.size()};
    return {reinterpret_cast<const char*>(&extent), sizeof extent};
  }
  std::string out;
  while (!text.empty()) {
    const std::string_view field = text;
    const io::WireField taken = io::take_field(text);
    const auto* nesting = std::ranges::find_if(nestings, [&](const Nesting& candidate) {
      return candidate.parent == kind && taken.is_delimited && taken.number == candidate.field;
    });
    if (nesting == nestings.end()) {
      out += field.substr(0, field.size() - text.size());
      continue;
    }
    io::put_delimited(out, taken.number, outline(nesting->child, taken.payload, file, depth + 1));
  }
  return out;
}

}  // namespace

std::string outline_of(std::string_view model) { return outline(Message::model, model, model, 0); }

std::string outline_of_tensor(std::string_view tensor) {
  return outline(Message::tensor, tensor, tensor, 0);
}

Extent extent_of(std::string_view raw_data) {
  Extent extent{};
  std::memcpy(&extent, raw_data.data(), std::min(raw_data.size(), sizeof extent));
  return extent;
}

}  // namespace opdiff::onnx
