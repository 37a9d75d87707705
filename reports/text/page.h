#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opdiff::reports {

enum class Tone : uint8_t { plain, strong, good, bad, warning };

// Lays out text for a terminal. Everything that passes through it is escaped.
class Page {
 public:
  using Row = std::vector<std::string>;

  explicit Page(bool colour) : colour_(colour) {}

  // One line, never wrapped, so that it can be searched for or copied.
  void line(std::string_view label, std::string_view text, Tone tone = Tone::strong);
  // Wrapped, and hanging under the label's end.
  void paragraph(std::string_view label, std::string_view text, Tone tone = Tone::strong);
  void table(const std::vector<Row>& rows);
  void gap() { text_ += '\n'; }

  const std::string& text() const { return text_; }

 private:
  void write_label(std::string_view label, Tone tone);

  bool colour_;
  std::string text_;
};

}  // namespace opdiff::reports
