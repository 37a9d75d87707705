#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opdiff {

// Three significant digits: "0.0213", "3.1e7", "inf". Whole numbers under 100,000 are exact.
std::string number(double value);

// "1.5 GiB"
std::string byte_count(int64_t bytes);

// "1 op", "2 ops"
std::string counted(int64_t count, std::string_view noun);

// "a, b, c and 4 more"
std::string listed(std::span<const std::string> items, size_t most = 8);

// Each in double quotes. An empty one says how a tensor gets a name.
std::vector<std::string> quoted_names(std::span<const std::string> names);

// Escapes what a terminal would obey: control characters, direction overrides and broken UTF-8.
std::string printable(std::string_view text);

// One word for a POSIX shell, safe to print.
std::string shell_word(std::string_view text);
std::string shell_command(std::span<const std::string> words);

// Those that are not empty.
std::vector<std::string_view> words_of(std::string_view text, std::string_view separators = " ");
bool is_among(std::string_view words, std::string_view word);

std::string lowercase(std::string_view text);
std::string uppercase(std::string_view text);

}  // namespace opdiff
