#include "cli/run.h"

#include "cli/capture.h"
#include "cli/examination.h"
#include "cli/report_files.h"

namespace opdiff::cli {

ExitCode run_command(const RunOptions& options, const Console& console) {
  const ReportFiles files(console, options);
  Examination examination(with_stored_flags(options), console);
  const RunReport result = examination.examine();
  files.write(result);
  examination.finish(result);
  return exit_code_of(result.verdict);
}

}  // namespace opdiff::cli
