#pragma once

// One tensor at a fault, in more detail than its statistics. docs/reference/json.md explains the
// maps.

#include <optional>
#include <string>
#include <vector>
#include "opdiff/facts/evidence.h"
#include "opdiff/number.h"
#include "opdiff/statistics.h"

namespace opdiff {

// `counts[k]` elements have a size from 2^(least + k) up to twice that.
struct Exponents {
  int64_t least = 0;
  Ints counts;
  int64_t zero = 0;
  int64_t inf = 0;
  int64_t nan = 0;
};

struct Closeup {
  std::string tensor;
  bool is_input = false;
  Shape shape;
  Ints iterations;
  std::optional<Format> format;
  Exponents reference;
  Exponents target;
  std::optional<fact::WrongElements> rule;  // none if the shapes differ
  int64_t wrong = 0;
  // A digit for each cell: 0 if none of its elements is wrong, 9 if all are.
  std::vector<std::string> map;
  std::vector<std::string> axes;
  std::vector<Element> worst;
};

}  // namespace opdiff
