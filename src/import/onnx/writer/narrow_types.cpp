#include "import/onnx/writer/narrow_types.h"

#include <algorithm>
#include <array>
#include <tuple>

namespace opdiff::onnx {
namespace {

// Sorted by domain, op and opset.
constexpr auto narrow_type_rows = std::to_array<NarrowTypes>({
#include "import/onnx/writer/narrow_type_rows.h"
});

Typing letter_at(std::string_view letters, size_t index) {
  if (letters.empty()) return Typing::fixed;
  return static_cast<Typing>(letters[std::min(index, letters.size() - 1)]);
}

}  // namespace

Typing Signature::input(size_t index) const {
  return letter_at(letters_.substr(0, letters_.find('>')), index);
}

Typing Signature::output(size_t index) const {
  return letter_at(letters_.substr(letters_.find('>') + 1), index);
}

NarrowTypes narrow_types_of(std::string_view domain, std::string_view op, int64_t opset) {
  const auto key = [](const NarrowTypes& row) { return std::tuple(row.domain, row.op, row.since); };
  const auto* after =
      std::ranges::upper_bound(narrow_type_rows, std::tuple(domain, op, opset), {}, key);
  const bool is_listed =
      after != narrow_type_rows.begin() && after[-1].domain == domain && after[-1].op == op;
  return is_listed ? after[-1] : NarrowTypes{domain, op};
}

}  // namespace opdiff::onnx
