#pragma once

// How a report differs from an earlier one, whose faults are known and accepted.

#include <optional>
#include <string>
#include <vector>

#include "opdiff/source.h"
#include "opdiff/terms.h"

namespace opdiff {

struct BaselineChange {
  enum class Kind : uint8_t { added, worse, known, better, gone };
  // A gap is a part of the model or the program that could not be judged.
  enum class Subject : uint8_t { fault, drift, top1, kl, headroom, gap };

  Kind kind;
  Subject subject;
  OpName op;                // of an output, only the name
  std::string cause;        // of a fault, as JSON spells it; of a gap, its reason
  std::string former_name;  // if the baseline has another
  std::optional<double> before;
  std::optional<double> now;
  bool fails = false;
};

struct BaselineReport {
  std::string path;
  // What the exit code follows: `diverged` if a fault is new or worse, `incomplete` if a gap is
  // new.
  Verdict outcome = Verdict::agree;
  std::string other_target;  // what the baseline tested, if that was something else
  std::vector<BaselineChange> changes;
};

constexpr std::string_view name_of(BaselineChange::Kind kind) {
  return std::array{"new", "worse", "known", "better", "gone"}.at(static_cast<size_t>(kind));
}

constexpr std::string_view name_of(BaselineChange::Subject subject) {
  constexpr std::array names{"fault", "drift", "top1", "kl", "headroom", "gap"};
  return names.at(static_cast<size_t>(subject));
}

}  // namespace opdiff
