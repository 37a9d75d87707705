#include "graph/op_kind.h"

#include "core/text.h"

namespace opdiff {

KindTable::KindTable(std::span<const KindRow> rows) {
  for (const auto& [kind, types] : rows) {
    for (const std::string_view type : words_of(types)) kinds_.emplace(type, kind);
  }
}

OpKind KindTable::of(std::string_view type) const {
  const auto found = kinds_.find(type);
  return found == kinds_.end() ? OpKind::other : found->second;
}

}  // namespace opdiff
