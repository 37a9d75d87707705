#include <cmath>
#include <nlohmann/json.hpp>

#include "reports/json/baseline.h"
#include "reports/json/json.h"
#include "reports/watch/cures.h"
#include "reports/watch/formats.h"
#include "reports/watch/json_keys.h"
#include "reports/watch/phrases.h"
#include "reports/watch/sentences.h"

namespace opdiff::watch {
namespace {

using Json = nlohmann::ordered_json;

// Keys that every command's report has, and sentences. The reader needs none of them.
void add_derived_keys(const auto&, Json&) {}

void add_op_keys(const Site& site, const std::string& summary, Json& json) {
  json["summary"] = summary;
  if (site.source) json["source"]["module"] = site.module;
}

void add_derived_keys(const Culprit& culprit, Json& json) {
  add_op_keys(culprit.suspect.site, summary_of(culprit), json);
  json["cure"] = cure_of(culprit);
}

void add_derived_keys(const Finding& finding, Json& json) {
  add_op_keys(finding.site, summary_of(finding), json);
}

void add_derived_keys(const Gap& gap, Json& json) {
  json["ops"] = gap.name.empty() ? Json::array() : Json::array({gap.name});
  json["reason"] = reason_of(gap);
}

template <class T>
Json encoded(const T& x) {
  if constexpr (std::is_enum_v<T>) {
    return name_of(x);
  } else if constexpr (std::is_floating_point_v<T>) {
    if (std::isinf(x)) return x > 0 ? "inf" : "-inf";
    return std::isnan(x) ? Json("nan") : Json(x);
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::string>) {
    return x;
  } else if constexpr (std::is_same_v<T, RunReport>) {
    return Json::parse(reports::json_report(x));
  } else if constexpr (requires { x.has_value(); }) {
    return x ? encoded(*x) : Json();
  } else if constexpr (requires { x.begin(); }) {
    Json items = Json::array();
    for (const auto& item : x) items.push_back(encoded(item));
    return items;
  } else {
    Json object;
    for_each_key(x, [&](const char* name, const auto& member) { object[name] = encoded(member); });
    add_derived_keys(x, object);
    return object;
  }
}

}  // namespace

std::string json_report(const WatchReport& report) {
  Json json{{"schema", reports::schema_version},
            {"watch_format", json_format_version},
            {"target", {{"kind", "program"}, {"precision", short_name(report.precision)}}}};
  json.update(encoded(report));
  for (const char* key : {"outputs", "ops", "unsupported"}) json[key] = Json::array();
  json["loss_scale"] = nullptr;
  json["sample"] = 0;
  if (report.baseline) json["baseline"] = reports::baseline_json(*report.baseline);
  // A program's source need not be valid UTF-8, but JSON must be.
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace opdiff::watch
