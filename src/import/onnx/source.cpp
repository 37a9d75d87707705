#include "import/onnx/source.h"

#include <onnx.pb.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <ranges>
#include <utility>
#include <vector>

namespace opdiff::onnx {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view scopes_key = "pkg.torch.onnx.name_scopes";
constexpr std::string_view trace_key = "pkg.torch.onnx.stack_trace";

std::vector<std::string_view> pieces(std::string_view text, char separator) {
  std::vector<std::string_view> result;
  for (const auto piece : std::views::split(text, separator)) {
    result.emplace_back(piece.begin(), piece.end());
  }
  return result;
}

// From "['', 'encoder', 'encoder.norm', 'pow_1']", whose last entry is the op.
std::string module_from_scopes(std::string_view scopes) {
  const std::vector<std::string_view> parts = pieces(scopes, '\'');
  return parts.size() >= 5 ? std::string(parts[parts.size() - 4]) : "";
}

// The TorchScript exporter calls a node "/encoder/layer.0/norm/Pow". It repeats a container's
// name where it has no frame of its own, as in "/blocks/blocks.0/Conv".
std::string module_from_name(std::string_view name) {
  if (!name.starts_with('/')) return {};
  std::string module;
  std::string_view previous;
  for (std::string_view part :
       pieces(name.substr(1, std::max<size_t>(name.rfind('/'), 1) - 1), '/')) {
    const std::string_view whole = part;
    if (part.starts_with(std::string(previous) + '.')) part.remove_prefix(previous.size() + 1);
    module.append(module.empty() ? "" : ".").append(part);
    previous = whole;
  }
  return module;
}

Source frame_at(std::string_view file, std::string_view from_line) {
  Source frame{.file = std::string(file)};
  std::from_chars(from_line.begin(), from_line.end(), frame.line);
  return frame;
}

// Innermost first. Python writes `File "a.py", line 3, in f`, outermost first; TorchScript writes
// `a.py(3): f`, innermost first.
std::vector<Source> frames_of(std::string_view trace) {
  std::vector<Source> frames;
  bool awaits_text = false;
  for (std::string_view line : pieces(trace, '\n')) {
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    const size_t quote = line.find("\", line ");
    const size_t bracket = line.find(".py(");
    if (line.starts_with("File \"") && quote != npos && quote >= 6) {
      frames.insert(frames.begin(), frame_at(line.substr(6, quote - 6), line.substr(quote + 8)));
      awaits_text = true;
    } else if (std::exchange(awaits_text, false)) {
      frames.front().text = line;
    } else if (bracket != npos) {
      frames.push_back(frame_at(line.substr(0, bracket + 3), line.substr(bracket + 4)));
    }
  }
  std::erase_if(frames, [](const Source& frame) { return frame.line <= 0; });
  return frames;
}

std::string_view metadata_of(const NodeProto& node, std::string_view key) {
  const auto found = std::ranges::find(node.metadata_props(), key, &EntryProto::key);
  return found == node.metadata_props().end() ? std::string_view() : found->value();
}

}  // namespace

std::string call_of(const NodeProto& node) {
  const std::vector<std::string_view> parts = pieces(metadata_of(node, scopes_key), '\'');
  if (parts.size() < 3) return {};
  // The exporter takes most losses apart before it names their pieces.
  if (metadata_of(node, "pkg.torch.onnx.class_hierarchy").find("torch.nn.modules.loss.") != npos)
    return "loss";
  return std::string(parts[parts.size() - 2]);
}

bool is_in_place(const NodeProto& node) {
  constexpr std::array<std::array<std::string_view, 3>, 4> spellings{{{"Add", "+=", ".add_("},
                                                                      {"Sub", "-=", ".sub_("},
                                                                      {"Mul", "*=", ".mul_("},
                                                                      {"Div", "/=", ".div_("}}};
  const std::string_view trace = metadata_of(node, trace_key);
  const std::string_view innermost = trace.substr(std::min(trace.rfind("File \""), trace.size()));
  return std::ranges::any_of(spellings, [&](const auto& spelling) {
    return node.op_type() == spelling[0] &&
           (innermost.find(spelling[1]) != npos || innermost.find(spelling[2]) != npos);
  });
}

Source source_of(const NodeProto& node) {
  std::string_view trace = node.doc_string();
  std::string module = module_from_name(node.name());
  for (const EntryProto& entry : node.metadata_props()) {
    if (entry.key() == trace_key) trace = entry.value();
    if (entry.key() == scopes_key) module = module_from_scopes(entry.value());
  }
  // The line that calls a Linear says more than the line inside it.
  const std::vector<Source> frames = frames_of(trace);
  const auto own = std::ranges::find_if(
      frames, [](const Source& frame) { return frame.file.find("torch/nn/") == npos; });
  Source source;
  if (!frames.empty()) source = own == frames.end() ? frames.front() : *own;
  source.module = std::move(module);
  return source;
}

}  // namespace opdiff::onnx
