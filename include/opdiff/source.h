#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opdiff {

// Where in the user's program an op came from. Any member may be unknown.
struct Source {
  std::string module;
  std::string file;
  int64_t line = 0;
  std::string text;  // of that line, if the exporter kept it

  bool empty() const { return module.empty() && file.empty(); }
};

// Some lines of a source file.
struct SourceLines {
  int64_t first_line = 0;
  std::vector<std::string> lines;
};

struct OpName {
  std::string name;
  std::string type;
  Source source;
};

}  // namespace opdiff
