#include "tools/trace/format.h"

#include <fmt/format.h>

#include <bit>
#include <charconv>

#include "core/hash.h"

namespace opdiff::trace {

std::string link_name(std::string_view name, IntSpan iterations) {
  std::string link;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = byte >= ' ' && byte < 0x7f && letter != '/' && letter != '%' &&
                       letter != '@' && name != ".";
    link += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return iterations.empty() ? link : fmt::format("{}@{}", link, fmt::join(iterations, ","));
}

std::optional<std::string> name_in_link(std::string_view link) {
  if (link.find('@') != std::string_view::npos) return std::nullopt;
  std::string name;
  for (size_t at = 0; at < link.size(); ++at) {
    const std::string_view digits = link.substr(at + 1, 2);
    unsigned char byte = 0;
    const bool escape = link[at] == '%' && digits.size() == 2 &&
                        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end();
    name += escape ? static_cast<char>(byte) : link[at];
    at += escape ? 2 : 0;
  }
  return name;
}

uint64_t digest_of(const Array& array, uint64_t before) {
  uint64_t digest = before;
  const int64_t size = array.size();
  visit(array.dtype, [&]<class T>(T element) {
    for (int64_t at = 0; at < size; ++at) {
      std::memcpy(&element, array.data.get() + at * sizeof element, sizeof element);
      // Adding 0 makes -0 into 0.
      const double x = convert<double>(element) + 0.0;
      digest = mix(digest, std::isnan(x) ? UINT64_MAX : std::bit_cast<uint64_t>(x));
    }
  });
  return digest;
}

}  // namespace opdiff::trace
