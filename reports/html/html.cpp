#include "reports/html/html.h"

#include <fmt/format.h>

#include <filesystem>
#include <map>
#include <ranges>

#include "core/text.h"
#include "reports/html/data.h"
#include "reports/html/elements.h"
#include "reports/html/files.h"
#include "reports/html/trade_plot.h"
#include "reports/markup.h"
#include "reports/sentences/answers/outputs.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/quantisation.h"
#include "reports/sentences/sections.h"
#include "reports/sentences/tool_sections.h"

namespace opdiff::reports {
namespace {

// A browser would break a line inside a flag, at its hyphens.
std::string html_command(const std::string& command) {
  std::vector<std::string> words;
  for (const auto piece : std::views::split(command, ' ')) {
    const std::string word = escaped({piece.begin(), piece.end()});
    words.push_back(word.starts_with("--") ? "<span>" + word + "</span>" : word);
  }
  return fmt::format("<dd class=\"command\"><code>{}</code></dd>\n", fmt::join(words, " "));
}

std::string html_facts(const std::vector<Section>& sections) {
  std::string html;
  for (const Section& section : sections) {
    if (!section.label.empty()) html += tag("dt", section.label);
    html += section.is_command ? html_command(section.text) : tag("dd", section.text);
  }
  return html.empty() ? html : "<dl>\n" + html + "</dl>\n";
}

void add_facts(const char* label, const std::vector<std::string>& texts,
               std::vector<Section>& sections) {
  for (const std::string& text : texts)
    sections.push_back({&text == texts.data() ? label : "", text});
}

std::string html_listing(const Culprit& culprit) {
  if (culprit.listing.lines.empty()) return {};
  std::string html = R"(<pre class="listing" tabindex="0" aria-label="The culprit's source">)";
  int64_t line = culprit.listing.first_line;
  for (const std::string& text : culprit.listing.lines) {
    const bool is_it = line == culprit.op.source.line;
    html += fmt::format("<{0}>{1} {2:>4} | {3}</{0}>", is_it ? "mark" : "span", is_it ? "▸" : " ",
                        line, escaped(text));
    ++line;
  }
  return html + "</pre>\n";
}

// The worst first.
std::string html_samples(std::vector<SampleReport> samples) {
  constexpr size_t in_view = 5;
  if (samples.size() < 2) return {};
  std::ranges::stable_sort(samples, std::greater(), [](const SampleReport& x) {
    return std::pair(x.verdict != Verdict::agree, x.drift);
  });
  const bool has_logits =
      std::ranges::any_of(samples, [](const SampleReport& x) { return x.kl.has_value(); });
  const bool has_headroom = std::ranges::any_of(
      samples, [](const SampleReport& x) { return x.headroom.value_or(HUGE_VAL) < 1e6; });
  const auto row = [&](Page::Row cells) {
    if (!has_logits) cells.erase(cells.begin() + 4, cells.begin() + 6);
    if (!has_headroom) cells.erase(cells.begin() + 3);
    return cells;
  };
  std::vector<Page::Row> rows{
      row({"sample", "verdict", "drift", "headroom", "top-1", "KL", "culprit"})};
  for (const SampleReport& x : samples) {
    rows.push_back(row({x.name, std::string(name_of(x.verdict)), number(x.drift),
                        x.headroom ? number(*x.headroom) : "", x.top1 ? share_phrase(*x.top1) : "",
                        x.kl ? number(*x.kl) : "", x.culprit ? op_phrase(*x.culprit, {}) : ""}));
  }
  if (samples.size() <= in_view) return html_table(rows, "The worst first");
  return html_table({rows.begin(), rows.begin() + in_view + 1}, "The worst") + "<details>" +
         tag("summary", fmt::format("All {} samples", samples.size())) +
         html_table(rows, "The worst first") + "</details>\n";
}

std::string html_heading(const RunReport& result) {
  if (is_fixed(result)) return tag("h1", fix_headline(result));
  if (!result.culprit)
    return tag("h1", result.verdict == Verdict::agree ? agreement(result)
                                                      : sentence_or_empty(result.obstacle));
  const Culprit& culprit = *result.culprit;
  std::vector<std::string> where;
  if (culprit.place > 0)
    where.push_back(fmt::format("op {} of {}", culprit.place, result.ops.size()));
  if (!culprit.op.source.empty()) where.push_back(origin(culprit.op.source));
  return tag("h1", fault(culprit.cause, culprit.op, culprit.iterations)) +
         tag("p", listed(where), R"(class="quiet")") + html_listing(culprit) +
         tag("p", culprit_sentence(culprit), R"(class="lead")") +
         html_table(culprit_table(result), culprit.tensor ? culprit.tensor->name : "");
}

std::string html_ranking(const RunReport& result) {
  if (!result.quantisation) return {};
  std::string html = html_table(ranking_table(result, 12), ranking_caption(*result.quantisation));
  for (const std::string& remark : ranking_remarks(result)) html += tag("p", remark);
  return html + trade_plot(*result.quantisation);
}

std::string first_screen(const RunReport& result) {
  constexpr std::array signs{"✓", "✗", "!"};
  const std::string_view verdict = name_of(result.verdict);
  std::vector<Section> sections = sections_of(result);
  add_facts("Warnings", warning_sentences(result, 3), sections);
  if (result.verdict == Verdict::incomplete)
    add_facts("Not judged", not_judged_sentences(result, 2), sections);
  return fmt::format(R"(<p class="tested"><strong class="verdict {}">{} {}</strong> )", verdict,
                     signs.at(static_cast<size_t>(result.verdict)), verdict_word(result)) +
         tag("code", result.model) + tag("span", what_was_tested(result)) + "</p>\n" +
         html_heading(result) +
         (result.culprit ? "" : html_table(outputs_table(result.outputs, 8), "Outputs")) +
         html_facts(sections) + html_ranking(result);
}

std::string small_print(const RunReport& result) {
  std::vector<Section> sections;
  if (!result.ops.empty()) sections.push_back({"Target", target_sentence(result)});
  add_facts("Notes", sentences(result.notes), sections);
  add_facts("Not judged", not_judged_sentences(result, 20), sections);
  if (!result.arguments.empty())
    sections.push_back({"Command", "opdiff " + shell_command(result.arguments), true});
  const bool lists_outputs = result.culprit || shown_outputs(result.outputs).size() > 8;
  return html_facts(sections) + html_table(kept_table(result), "Kept in FP32") +
         html_table(trade_table(result, false), "The trade") +
         (lists_outputs ? html_table(outputs_table(result.outputs, 500), "Outputs") : "");
}

// In one pass, so that nothing put in is read as a slot.
std::string with_slots_filled(std::string_view form,
                              const std::map<std::string_view, std::string>& slots) {
  std::string page;
  for (size_t open = form.find("{{"); open != std::string_view::npos; open = form.find("{{")) {
    const size_t close = form.find("}}", open);
    page.append(form.substr(0, open)).append(slots.at(form.substr(open + 2, close - open - 2)));
    form.remove_prefix(close + 2);
  }
  return page.append(form);
}

}  // namespace

std::string html_report(const RunReport& result) {
  const std::filesystem::path model(result.model);
  const std::string title =
      fmt::format("{}: {} - opdiff", uppercase(name_of(result.verdict)),
                  model.has_filename() ? model.filename().string() : result.model);
  return with_slots_filled(page_html, {{"title", escaped(title)},
                                       {"style", std::string(page_css)},
                                       {"summary", first_screen(result)},
                                       {"samples", html_samples(result.samples)},
                                       {"details", small_print(result)},
                                       {"data", html_data(result)},
                                       {"script", std::string(page_script)}});
}

}  // namespace opdiff::reports
