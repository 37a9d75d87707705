#include "core/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cmath>

namespace opdiff {
namespace {

// The length in bytes of the first character, or 0 if it is unfit to print.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<uint32_t, 3> least{0xa0, 0x800, 0x10000};
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  // XML has no way to hold U+FFFE and U+FFFF.
  const bool invalid =
      code < least.at(length - 2) || code > 0x10ffff || code >> 11 == 0x1b || code >> 1 == 0x7fff;
  return reorders || invalid ? 0 : length;
}

}  // namespace

std::string number(double value) {
  if (std::isnan(value)) return "nan";
  if (std::abs(value) < 1e5 && (value == std::floor(value) || std::abs(value) >= 100)) {
    return fmt::format("{:.0f}", value + 0.0);
  }
  std::string text = fmt::format("{:.3g}", value);
  const size_t e = text.find('e');
  if (e == std::string::npos) return text;
  return fmt::format("{}e{}", text.substr(0, e), std::stoi(text.substr(e + 1)));
}

std::string byte_count(int64_t bytes) {
  constexpr std::array units{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto size = static_cast<double>(bytes);
  size_t unit = 0;
  for (; size >= 1024; ++unit) size /= 1024;
  return fmt::format("{} {}", number(size), units.at(unit));
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string listed(std::span<const std::string> items, size_t most) {
  if (items.size() <= most) return fmt::format("{}", fmt::join(items, ", "));
  return fmt::format("{} and {} more", fmt::join(items.first(most), ", "), items.size() - most);
}

std::vector<std::string> quoted_names(std::span<const std::string> names) {
  std::vector<std::string> quoted;
  for (const std::string& name : names)
    quoted.push_back(name.empty() ? "a tensor with no name (give it as NAME=FILE)"
                                  : '"' + name + '"');
  return quoted;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string shell_word(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./:=,+@%").find(c) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  // Only $'...' can spell a control character without printing it.
  const bool escapes = printable(text) != text;
  std::string word;
  for (const char c : text) {
    if (c == '\'') {
      word += escapes ? "\\x27" : "'\\''";
    } else {
      word.append(escapes && c == '\\' ? 2 : 1, c);
    }
  }
  return fmt::format("{}'{}'", escapes ? "$" : "", printable(word));
}

std::string shell_command(std::span<const std::string> words) {
  std::string command;
  for (const std::string& word : words) command += (command.empty() ? "" : " ") + shell_word(word);
  return command;
}

std::vector<std::string_view> words_of(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> words;
  for (size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    words.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return words;
}

bool is_among(std::string_view words, std::string_view word) {
  return std::ranges::count(words_of(words), word) > 0;
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::string uppercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return result;
}

}  // namespace opdiff
