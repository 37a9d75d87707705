#include "reports/text/value_difference_text.h"

#include <fmt/format.h>

#include "core/text.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/phrases.h"
#include "reports/text/page.h"

namespace opdiff::reports {
namespace {

void write_changed_tensors(Page& page, const ValueDifference& difference) {
  const ChangedTensor& first = difference.changed.front();
  const bool names_op = !first.op.empty() && first.op != first.name;
  page.line("DIFFERENT  ",
            fmt::format("first in {}{}, tensor {}{}", first.name,
                        names_op ? ", the result of " + first.op : "", first.place,
                        difference.samples > 1 ? fmt::format(" of sample {}", first.sample)
                                               : fmt::format(" of {}", difference.compared)),
            Tone::bad);
  page.paragraph("  ", sentence(first.change));
  page.gap();
  page.table({statistics_heading(), statistics_row(difference.first, first.first),
              statistics_row(difference.second, first.second)});
  std::vector<std::string> later;
  for (const ChangedTensor& tensor : std::span(difference.changed).subspan(1)) {
    if (tensor.sample == first.sample) later.push_back(tensor.name);
  }
  if (later.empty()) return;
  page.gap();
  page.paragraph("Later ", fmt::format("differences: {}.", listed(later, 4)));
}

}  // namespace

std::string text_report(const ValueDifference& difference, bool colour) {
  Page page(colour);
  if (difference.changed.empty()) {
    const std::string within = fmt::format("within {}", number(difference.tolerance));
    page.line("SAME  ",
              fmt::format("{} compared, all {}", counted(difference.compared, "tensor"),
                          difference.tolerance > 0 ? within : "equal"),
              Tone::good);
  } else {
    write_changed_tensors(page, difference);
  }
  std::vector<std::string> notes = sentences(difference.notes);
  const auto note_unpaired = [&](const std::string& path, const std::vector<std::string>& names) {
    if (!names.empty())
      notes.push_back(
          fmt::format("Not compared, as only {} has them: {}.", path, listed(names, 4)));
  };
  note_unpaired(difference.first, difference.only_first);
  note_unpaired(difference.second, difference.only_second);
  if (!notes.empty()) page.gap();
  for (const std::string& note : notes) page.paragraph("Note: ", note);
  return page.text();
}

}  // namespace opdiff::reports
