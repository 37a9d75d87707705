#pragma once

#include <optional>
#include <unordered_map>

#include "opdiff/run_report.h"

namespace opdiff::api {

// Tells which op of one report is which of another. An exporter renames and renumbers nodes, so a
// name is only one sign among several: the module, the reference's values, the neighbours and the
// place among ops of the type. Two ops are the same if each is the other's best match.
class SameOps {
 public:
  SameOps(const std::vector<OpReport>& before, const std::vector<OpReport>& now);

  // The name that this op had before; none if it is new.
  std::optional<std::string> former_name(const OpName& op) const;

 private:
  struct Signs {
    const OpReport* op;
    size_t name;  // these are hashes, and 0 where the op has no such sign
    size_t module;
    size_t values;
    size_t shape;
    size_t producers;
    size_t readers;
  };
  // The ops of each type, in their order.
  using Side = std::unordered_map<std::string, std::vector<Signs>>;

  static Side side_of(const std::vector<OpReport>& ops);
  static size_t best_match(const std::vector<Signs>& own, size_t at,
                           const std::vector<Signs>& other);

  Side before_;
  Side now_;
};

}  // namespace opdiff::api
