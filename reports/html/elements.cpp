#include "reports/html/elements.h"

#include <fmt/format.h>

#include "reports/markup.h"

namespace opdiff::reports {

std::string tag(std::string_view name, std::string_view text, std::string_view attributes) {
  return fmt::format("<{0}{1}{2}>{3}</{0}>\n", name, attributes.empty() ? "" : " ", attributes,
                     escaped(text));
}

std::string html_table(const std::vector<Page::Row>& rows, std::string_view caption) {
  if (rows.empty()) return {};
  std::string html = "<div class=\"scrolls\"><table>\n" + tag("caption", caption);
  for (const Page::Row& row : rows) {
    html += "<tr>";
    for (const std::string& cell : row) {
      if (&row == rows.data()) {
        html += cell.empty() ? "<td></td>" : tag("th", cell, R"(scope="col")");
      } else {
        html += &cell == row.data() ? tag("th", cell, R"(scope="row")") : tag("td", cell);
      }
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

}  // namespace opdiff::reports
