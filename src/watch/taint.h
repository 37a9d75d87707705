#pragma once

// The mark on a tensor that a suspect's values have reached.

#include <memory>

#include "opdiff/watch_report.h"
#include "watch/shadow.h"

namespace opdiff::watch {

// It lives as long as some tensor bears its mark.
struct OpenSuspect {
  Suspect facts;
  std::shared_ptr<Finding> finding;
  int64_t order = 0;
  std::shared_ptr<void> evidence;  // the adapter's own, such as operands for a reproducer
};

// What is known of a marked tensor's values in FP64.
enum class Reference : uint8_t {
  shadow,   // the adapter keeps them
  same,     // as the program's: NaN in both
  unknown,  // an op on the way could not run in FP64
  wrong     // unknown, but surely different
};

struct Taint {
  // Where several suspects meet, the one whose values are worst.
  std::shared_ptr<OpenSuspect> suspect;
  Reference reference = Reference::shadow;
  Deviation deviation;
  std::vector<std::shared_ptr<const Hop>> path;
  // Other suspects whose values were still wrong when they met this one's.
  std::vector<std::shared_ptr<Finding>> hidden;
  int64_t hops = 0;
  bool is_computed = false;  // more was done with the values than moving them
  bool is_accepted = false;  // they passed a sink within its tolerance
  bool is_loss = false;

  // From now on only its inf and NaN are followed.
  void forget_fp64();
  // The values of `other` have gone into this tensor too.
  void absorb(const Taint& other);
};

// Whether `a` is more likely to blame than `b` for what comes of both.
bool outranks(const Taint& a, const Taint& b);

// The mark on the result of the op at `site`.
Taint passed_on(Taint taint, const Site& site, const Deviation& deviation);

}  // namespace opdiff::watch
