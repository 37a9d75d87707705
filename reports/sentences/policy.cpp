#include <fmt/format.h>

#include "reports/sentences/facts.h"
#include "reports/sentences/phrases.h"

namespace opdiff {
namespace {

std::string rule_phrase(fact::PolicyRule rule) {
  using enum fact::PolicyRule;
  switch (rule) {
    case not_needed: return "the outputs do not need it";
    case no_floats: return "it has no floats";
    case has_regions: return "the ops inside it have their own precisions";
    case kept_on_request: return "--keep-fp32 matches it";
    case computes_parameter: return "it only computes a parameter that is never narrowed";
    case declared: return "the file declares its type";
    case converts_all: return "policy all converts every op";
    case already_rewritten: return "TensorFlow has rewritten this graph, and it runs as it stands";
    case follows_merge: return "it has the type of its Merge";
    case not_fp32: return "it is not in FP32";
    case casts_to_fp32: return "it casts to FP32";
    case has_weight: return "it multiplies by a constant weight";
    case has_no_weight: return "a recipe quantises only products with a constant weight";
    case makes_floats: break;
  }
  return "it makes its own floats";
}

std::string standing_clause(const fact::AmpListing& x) {
  using enum fact::AmpListing::Standing;
  switch (x.standing) {
    case as_listed: return "";
    case output: return ", but an output keeps its type";
    case fed: return ", but an op that is fed keeps its type";
    case not_fp32: return ", but the pass converts only FP32";
    case no_floats: return ", but it has no floats";
    case denied:
      return fmt::format(", and follows {}, which is denied", reports::op_phrase(x.denied_by, {}));
    case between_allowed: return ", and lies between allowed ops";
    case touches_converted: return ", and touches a converted op";
    case reads_variable: return ", but it reads a variable";
    case apart: break;
  }
  return x.list == fact::AmpList::infer ? ", but does not lie between allowed ops"
                                        : ", but touches no converted op";
}

}  // namespace

std::string sentence(const fact::PrecisionReason& x) {
  const reports::OneOf wording{
      [](fact::PolicyRule y) { return rule_phrase(y); },
      [](const fact::AutocastListing& y) {
        return fmt::format("autocast {} {}", y.is_lowered ? "lowers" : "keeps FP32 for", y.type);
      },
      [](const fact::FollowsInput& y) {
        return fmt::format("it takes the type of \"{}\"{}", y.input,
                           y.is_widest ? ", its widest input" : "");
      },
      [](const fact::InsideKernel& y) {
        return fmt::format("it lies inside the one kernel of {}, which computes in FP32", y.call);
      },
      [](const fact::AmpListing& y) {
        if (y.list == fact::AmpList::none) return y.type + " is on no list";
        return fmt::format("{} is on the {} list{}", y.type,
                           reports::words_for(y.list, {"allow", "infer", "deny", "clear"}),
                           standing_clause(y));
      }};
  return std::visit(wording, x);
}

}  // namespace opdiff
