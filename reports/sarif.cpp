#include "reports/sarif.h"

#include <fmt/format.h>

#include <cctype>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "core/text.h"
#include "reports/sentences/commands.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/sections.h"
#include "reports/watch/cures.h"
#include "reports/watch/sentences.h"

namespace opdiff::reports {
namespace {

using Log = nlohmann::ordered_json;

struct Alert {
  std::string cause;
  std::string level;
  std::string message;
  OpName op;  // its source's file is the model's, if it has no other
};

std::string meaning_of_cause(const std::string& cause) {
  static const std::map<std::string, const char*> meanings{
      {"overflow", "A finite value became infinite"},
      {"underflow", "Values became zero, or subnormal and coarse"},
      {"cancellation", "A later subtraction magnifies the rounding here"},
      {"rounding", "The rounding was too coarse"},
      {"wrong-result", "A kernel's result is outside its rounding-error bound"},
      {"layout", "The right values are in another order"},
      {"conversion", "An op or a constant differs from the original's"},
      {"invalid", "NaN arises even in FP64"},
      {"clipping", "Values lie outside a quantiser's range"},
      {"uninitialised", "Memory that was never written was read"},
      {"stale", "A copy was used after its source had changed"},
      {"wrong-gradient", "A custom backward is not the derivative of its forward"}};
  return meanings.contains(cause) ? meanings.at(cause) : "Another sample diverged here";
}

// Brackets would make a link, and braces a placeholder.
Log message_of(std::string_view text) {
  std::string safe;
  for (const char c : with_backslashes(printable(text), "\\[]"))
    safe.append(c == '{' || c == '}' ? 2 : 1, c);
  return {{"text", safe}};
}

// A forge knows a file by its path in the checkout, which is where CI runs.
std::string uri_of(const std::string& file) {
  std::filesystem::path path = std::filesystem::path(file).lexically_normal();
  std::error_code error;
  const auto inside = path.lexically_relative(std::filesystem::current_path(error));
  if (path.is_absolute() && !inside.empty() && *inside.begin() != "..") path = inside;
  std::string uri = path.is_absolute() ? "file://" : "";
  for (const unsigned char c : path.string()) {
    const bool is_plain =
        (c < 0x80 && std::isalnum(c) != 0) ||
        std::string_view("/-._~").find(static_cast<char>(c)) != std::string_view::npos;
    uri += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return uri;
}

Log location_of(const OpName& op) {
  const Source& source = op.source;
  Log logical{{"name", printable(op.name)}};
  if (!source.module.empty())
    logical["fullyQualifiedName"] = printable(source.module + '/' + op.name);
  return {{"physicalLocation",
           {{"artifactLocation", {{"uri", uri_of(source.file)}}},
            {"region", {{"startLine", std::clamp<int64_t>(source.line, 1, INT32_MAX)}}}}},
          {"logicalLocations", Log::array({logical})}};
}

bool is_known_fault(const BaselineReport& baseline, const Alert& alert) {
  return std::ranges::none_of(baseline.changes, [&](const BaselineChange& x) {
    // A watch has one fault, and names it by its place.
    return x.fails && x.subject == BaselineChange::Subject::fault &&
           (x.op.type.empty() || x.op.name == alert.op.name);
  });
}

std::string log_of(const std::vector<Alert>& alerts, const std::string& subject,
                   const std::optional<BaselineReport>& baseline,
                   const std::vector<std::string>& obstacles) {
  Log rules = Log::array();
  Log results = Log::array();
  std::set<std::string> causes;
  for (const Alert& alert : alerts) {
    if (causes.insert(alert.cause).second)
      rules.push_back({{"id", alert.cause},
                       {"shortDescription", {{"text", meaning_of_cause(alert.cause) + '.'}}}});
    Log result{{"ruleId", alert.cause},
               {"level", alert.level},
               {"message", message_of(alert.message)},
               {"locations", Log::array({location_of(alert.op)})}};
    if (baseline && !is_known_fault(*baseline, alert)) {
      result["baselineState"] = "new";
    } else if (baseline && baseline->outcome == Verdict::diverged && results.empty()) {
      result["baselineState"] = "updated";
    } else if (baseline) {
      result.update({{"level", "note"}, {"baselineState", "unchanged"}});
    }
    results.push_back(std::move(result));
  }
  Log notices = Log::array();
  for (const std::string& obstacle : obstacles)
    notices.push_back({{"level", "error"}, {"message", message_of(obstacle)}});
  const Log invocation{{"executionSuccessful", obstacles.empty()},
                       {"toolExecutionNotifications", notices}};
  const Log run{
      {"tool", {{"driver", {{"name", "opdiff"}, {"version", OPDIFF_VERSION}, {"rules", rules}}}}},
      {"automationDetails", {{"id", fmt::format("opdiff/{}/", printable(subject))}}},
      {"invocations", Log::array({invocation})},
      {"results", results}};
  const Log log{{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                {"version", "2.1.0"},
                {"runs", Log::array({run})}};
  return log.dump(1, ' ', false, Log::error_handler_t::replace) + '\n';
}

// A pull request has the program's own line, and not a library's.
OpName op_of_site(const watch::Site& site, const std::string& program) {
  const std::optional<watch::Line>& line = site.caller ? site.caller : site.source;
  return {site.op, site.type, {site.module, line ? line->file : program, line ? line->number : 0}};
}

}  // namespace

std::string sarif_report(const RunReport& result) {
  std::vector<Alert> alerts;
  std::set<std::string> blamed;
  const auto add = [&](std::string_view cause, const char* level, const std::string& text,
                       OpName op) {
    blamed.insert(op.name);
    if (op.source.file.empty()) op.source = {op.source.module, result.model};
    alerts.push_back({std::string(cause), level,
                      fmt::format("{}: {}", what_was_tested(result), text), std::move(op)});
  };
  if (const std::optional<Culprit>& culprit = result.culprit) {
    add(name_of(culprit->cause), "error",
        fmt::format("{}. {}. It reaches {}{}",
                    fault(culprit->cause, culprit->op, culprit->iterations),
                    culprit_sentence(*culprit), consequences(result),
                    result.cure ? ' ' + sentence(result.cure->advice) : ""),
        culprit->op);
  }
  for (const Finding* finding : other_findings(result)) {
    if (finding->effect == Effect::harmless) continue;
    add(name_of(finding->cause), finding->effect == Effect::harmful ? "error" : "warning",
        fmt::format("{}. {}.", fault(finding->cause, finding->op, finding->iterations),
                    finding_sentence(result, *finding)),
        finding->op);
  }
  for (const SampleReport& sample : result.samples) {
    if (sample.culprit && !blamed.contains(sample.culprit->name))
      add("diverged", "error",
          fmt::format("{} diverged in {}.", sample.name, op_phrase(*sample.culprit, {})),
          *sample.culprit);
  }
  std::vector<std::string> obstacles;
  if (result.obstacle) obstacles.push_back(sentence(*result.obstacle));
  return log_of(alerts, lasting_name(result), result.baseline, obstacles);
}

std::string sarif_report(const watch::WatchReport& report) {
  std::vector<Alert> alerts;
  if (const std::optional<watch::Culprit>& culprit = report.culprit) {
    alerts.push_back(
        {std::string(name_of(culprit->suspect.cause)), "error",
         fmt::format("{}. {} {}", headline(report), summary_of(*culprit), cure_of(*culprit)),
         op_of_site(culprit->suspect.site, report.program)});
  }
  std::vector<std::string> obstacles;
  if (report.verdict == Verdict::incomplete) obstacles.push_back(headline(report));
  return log_of(alerts, report.program, report.baseline, obstacles);
}

}  // namespace opdiff::reports
