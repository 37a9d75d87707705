#include "onnx/wire.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.h"

namespace opdiff::onnx {
namespace {

// Three messages make one level of If or Loop. Protobuf's own parser stops at 100.
constexpr int deepest = 90;

enum class Message : uint8_t { model, graph, node, attribute, sparse, tensor, raw_data };

struct Edge {
  Message parent;
  uint64_t field;
  Message child;
};

// Every way from a model down to raw data, by the field numbers in onnx.proto.
constexpr std::array<Edge, 10> edges{{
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

enum WireType : uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

std::string_view take_bytes(std::string_view& text, uint64_t count) {
  if (count > text.size()) {
    throw InputError("it is cut short or damaged: a field needs {} bytes, and {} are left", count,
                     text.size());
  }
  const std::string_view taken = text.substr(0, count);
  text.remove_prefix(count);
  return taken;
}

uint64_t take_varint(std::string_view& text) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(take_bytes(text, 1)[0]);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  throw InputError("it is damaged, or no ONNX model");
}

void put_varint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

std::string_view take_payload(std::string_view& text, uint64_t tag) {
  switch (tag & 7) {
    case varint: take_varint(text); return {};
    case fixed64: return take_bytes(text, 8);
    case delimited: return take_bytes(text, take_varint(text));
    case fixed32: return take_bytes(text, 4);
    default: throw InputError("it is damaged, or no ONNX model");
  }
}

std::string outline(Message kind, std::string_view text, std::string_view file, int depth) {
  if (depth > deepest) throw InputError("its graphs nest more than {} deep", deepest / 3 - 1);
  if (kind == Message::raw_data) {
    const Extent extent{static_cast<uint64_t>(text.data() - file.data()), text.size()};
    return {reinterpret_cast<const char*>(&extent), sizeof extent};
  }
  std::string out;
  while (!text.empty()) {
    const std::string_view field = text;
    const uint64_t tag = take_varint(text);
    const std::string_view payload = take_payload(text, tag);
    const auto* edge = std::ranges::find_if(edges, [&](const Edge& candidate) {
      return candidate.parent == kind && tag == (candidate.field << 3 | delimited);
    });
    if (edge == edges.end()) {
      out += field.substr(0, field.size() - text.size());
      continue;
    }
    const std::string child = outline(edge->child, payload, file, depth + 1);
    put_varint(out, tag);
    put_varint(out, child.size());
    out += child;
  }
  return out;
}

}  // namespace

std::string outline_of(std::string_view model) { return outline(Message::model, model, model, 0); }

Extent extent_of(std::string_view raw_data) {
  Extent extent{};
  std::memcpy(&extent, raw_data.data(), std::min(raw_data.size(), sizeof extent));
  return extent;
}

}  // namespace opdiff::onnx
