#pragma once

#include "cli/options.h"
#include "cli/report_sink.h"

namespace opdiff::cli {

// Every report on a run. It refuses a file that cannot be written before the work.
class ReportFiles {
 public:
  // `others` are the command's further files, and `sources` those that it reads.
  ReportFiles(const Console& console, const ReportOptions& options,
              const std::vector<std::string>& others, const std::vector<std::string>& sources);

  // For a run, whose command may also write `output`.
  ReportFiles(const Console& console, const RunOptions& options, const std::string& output = "");

  void write(const RunReport& result) const;

 private:
  struct Destination {
    std::string (*render)(const RunReport&);
    std::optional<io::OutputFile> file;  // or else standard output
  };

  Console console_;
  std::vector<Destination> destinations_;
};

}  // namespace opdiff::cli
