#pragma once

#include <optional>
#include <string>

#include "cli/console.h"
#include "io/output_file.h"
#include "reports/checkup_text.h"
#include "reports/json.h"
#include "reports/text.h"

namespace opdiff::cli {

// Where a command's text and JSON go. It refuses a file that cannot be written before the work.
class ReportSink {
 public:
  ReportSink(const Console& console, const std::string& json_path)
      : console_(console), json_on_out_(json_path == "-") {
    if (!json_path.empty() && !json_on_out_) file_.emplace(json_path);
  }

  template <class Findings>
  void write(const Findings& findings) const {
    const Stream& text = json_on_out_ ? console_.error : console_.out;
    *text.text << reports::text_report(findings, text.has_colour) << std::flush;
    if (json_on_out_) *console_.out.text << reports::json_report(findings);
    if (file_) file_->write(reports::json_report(findings));
  }

 private:
  Console console_;
  bool json_on_out_;
  std::optional<io::OutputFile> file_;
};

}  // namespace opdiff::cli
