#include "reports/json/baseline.h"
#include "reports/json/field.h"
#include "reports/json/reader.h"
#include "reports/watch/formats.h"
#include "reports/watch/json_keys.h"

namespace opdiff::watch {
namespace {

using reports::Field;

constexpr std::tuple last_enumerators{
    Verdict::incomplete,     Effect::harmful,    DType::f64,         Phase::optimizer,
    Cause::wrong_gradient,   Event::surrogate,   OpKind::collective, Sink::error,
    GapKind::unchecked_step, Ending::interrupted};

template <class T>
T decoded(const Field& field) {
  if constexpr (std::is_enum_v<T>) {
    return field.one_of(std::integral_constant<T, std::get<T>(last_enumerators)>::value);
  } else if constexpr (std::is_same_v<T, bool>) {
    return field.flag(false);
  } else if constexpr (std::is_floating_point_v<T>) {
    return field.real();
  } else if constexpr (std::is_integral_v<T>) {
    return field ? field.whole(0, int64_t{1} << 50) : 0;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return field.text();
  } else if constexpr (std::is_same_v<T, RunReport>) {
    RunReport check = reports::read_json_report(field.dump(), "its check");
    if (!check.culprit) field.refuse("a report with a culprit");
    return check;
  } else if constexpr (requires(T x) { x.has_value(); }) {
    return field.maybe(decoded<typename T::value_type>);
  } else if constexpr (requires(T x) { x.begin(); }) {
    return field.each(decoded<typename T::value_type>);
  } else {
    T object;
    for_each_key(object, [&]<class Member>(const char* name, Member& member) {
      member = decoded<Member>(field[name]);
    });
    return object;
  }
}

}  // namespace

bool is_json_report(std::string_view text) {
  // The report of a large run is not worth parsing twice.
  if (text.find("\"watch_format\"") == std::string_view::npos) return false;
  const auto json = nlohmann::json::parse(text, nullptr, false);
  return json.is_object() && json.contains("watch_format");
}

WatchReport read_json_report(std::string_view text, const std::string& label) {
  try {
    const auto json = nlohmann::json::parse(text, nullptr, false);
    if (json.is_discarded()) throw InputError("it is not JSON");
    const Field root(json, "");
    if (root["watch_format"].whole() != json_format_version)
      root["watch_format"].refuse("1; a newer opdiff may read it");
    auto report = decoded<WatchReport>(root);
    report.baseline = root["baseline"].maybe(reports::read_baseline);
    if (report.world_size > 1'000'000) root["world_size"].refuse("at most a million");
    if (report.culprit.has_value() != (report.verdict == Verdict::diverged))
      root["culprit"].refuse("there if the verdict is diverged, and only then");
    return report;
  } catch (const Error& error) {
    throw InputError("{} is no report of `opdiff watch`: {}", label, error.what());
  }
}

}  // namespace opdiff::watch
