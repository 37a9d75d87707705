#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/console.h"
#include "core/error.h"
#include "io/output_file.h"
#include "reports/json/json.h"
#include "reports/text/difference_text.h"
#include "reports/text/doctor_text.h"
#include "reports/text/inspection_text.h"
#include "reports/text/text.h"
#include "reports/text/value_difference_text.h"

namespace opdiff::cli {

inline void protect_sources(const std::string& report, const std::vector<std::string>& sources) {
  for (const std::string& source : sources) {
    std::error_code ignored;
    if (std::filesystem::equivalent(report, source, ignored)) {
      throw InputError("writing {} would destroy a file that this run reads", report);
    }
  }
}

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
