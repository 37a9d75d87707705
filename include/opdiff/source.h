#pragma once

#include <cstdint>
#include <string>

namespace opdiff {

// Where in the user's program an op came from. Any member may be unknown.
struct Source {
  std::string module;
  std::string file;
  int64_t line = 0;

  bool empty() const { return module.empty() && file.empty(); }
};

struct OpName {
  std::string name;
  std::string type;
  Source source;
};

}  // namespace opdiff
