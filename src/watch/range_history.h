#pragma once

#include <unordered_map>

#include "opdiff/watch_report.h"
#include "watch/scan.h"

namespace opdiff::watch {

// Each module's range over the steps, in bounded memory: a long run gets coarser points.
class RangeHistory {
 public:
  void add(const std::string& module, int64_t step, DType dtype, const Range& range);

  // In the order of their first results.
  const std::vector<ModuleRange>& ranges() const { return ranges_; }

 private:
  std::vector<ModuleRange> ranges_;
  std::unordered_map<std::string, size_t> places_;
};

}  // namespace opdiff::watch
