#include "reports/json/baseline.h"

#include "reports/sentences/answers/baseline.h"

namespace opdiff::reports {

nlohmann::ordered_json baseline_json(const BaselineReport& baseline) {
  using Json = nlohmann::ordered_json;
  const auto text = [](const std::string& x) { return x.empty() ? Json() : Json(x); };
  const auto figure = [](std::optional<double> x) {
    if (!x) return Json();
    return std::isfinite(*x) ? Json(*x) : Json(fmt::format("{}", std::abs(*x)));
  };
  Json changes = Json::array();
  for (const BaselineChange& x : baseline.changes) {
    changes.push_back({{"change", name_of(x.kind)},
                       {"subject", name_of(x.subject)},
                       {"name", text(x.op.name)},
                       {"type", text(x.op.type)},
                       {"module", text(x.op.source.module)},
                       {"cause", text(x.cause)},
                       {"was", text(x.former_name)},
                       {"before", figure(x.before)},
                       {"now", figure(x.now)},
                       {"fails", x.fails},
                       {"summary", change_sentence(x)}});
  }
  return {{"path", baseline.path},
          {"outcome", name_of(baseline.outcome)},
          {"other_target", text(baseline.other_target)},
          {"changes", changes}};
}

BaselineReport read_baseline(const Field& x) {
  const auto read_change = [](const Field& y) {
    return BaselineChange{
        y["change"].one_of(BaselineChange::Kind::gone),
        y["subject"].one_of(BaselineChange::Subject::gap),
        {y["name"].text_or_empty(), y["type"].text_or_empty(), {y["module"].text_or_empty()}},
        y["cause"].text_or_empty(),
        y["was"].text_or_empty(),
        y["before"].maybe(&Field::real),
        y["now"].maybe(&Field::real),
        y["fails"].flag(false)};
  };
  return {x["path"].text(), x["outcome"].one_of(Verdict::incomplete),
          x["other_target"].text_or_empty(), x["changes"].each(read_change)};
}

}  // namespace opdiff::reports
