#include "cli/report.h"

#include "cli/report_files.h"
#include "host/machine.h"
#include "io/mapped_file.h"
#include "reports/json_reader.h"
#include "trace/reader.h"

namespace opdiff::cli {

ExitCode report_command(const std::string& saved, const ReportOptions& options,
                        const Console& console) {
  const ReportFiles files(console, options, {}, {saved});
  const auto trace = trace::Reader::open(saved, host::machine_memory());
  files.write(reports::read_json_report(
      trace ? trace->report() : std::string(io::map_file(saved).text()), saved));
  return success;
}

}  // namespace opdiff::cli
