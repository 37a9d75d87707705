#include "reports/text/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "core/text.h"

namespace opdiff::reports {
namespace {

constexpr size_t page_width = 100;

// Counts characters, not bytes.
size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

void Page::write_label(std::string_view label, Tone tone) {
  constexpr std::array codes{"0", "1", "1;32", "1;31", "1;33"};
  const bool styled =
      colour_ && tone != Tone::plain && label.find_first_not_of(' ') != std::string_view::npos;
  if (styled) text_ += fmt::format("\x1b[{}m", codes.at(static_cast<size_t>(tone)));
  text_ += printable(label);
  if (styled) text_ += "\x1b[0m";
}

void Page::line(std::string_view label, std::string_view text, Tone tone) {
  write_label(label, tone);
  text_ += printable(text) + '\n';
}

void Page::paragraph(std::string_view label, std::string_view text, Tone tone) {
  write_label(label, tone);
  const size_t indent = width_of(label);
  const std::string safe = printable(text);
  size_t column = indent;
  for (const auto piece : std::views::split(safe, ' ')) {
    const std::string_view word(piece.begin(), piece.end());
    if (column > indent && column + 1 + width_of(word) > page_width) {
      text_.append("\n").append(indent, ' ');
      column = indent;
    } else if (column > indent) {
      text_ += ' ';
      ++column;
    }
    text_ += word;
    column += width_of(word);
  }
  text_ += '\n';
}

void Page::table(const std::vector<Row>& rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], width_of(printable(row[column])));
    }
  }
  for (const Row& row : rows) {
    std::string text = "  ";
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string cell = printable(row[column]);
      text.append(cell).append(widths[column] - width_of(cell) + 3, ' ');
    }
    text_ += text.substr(0, text.find_last_not_of(' ') + 1) + '\n';
  }
}

}  // namespace opdiff::reports
