#include "cli/diff.h"

#include "cli/model.h"
#include "cli/report_sink.h"
#include "inspect/compare_graphs.h"

namespace opdiff::cli {

ExitCode diff_command(const DiffOptions& options, const Console& console) {
  protect_sources(options.json, {options.first, options.second});
  const ReportSink sink(console, options.json);
  const Model first = load_model(options.first, {});
  const Model second = load_model(options.second, {});
  if (first.graph.framework != second.graph.framework) {
    throw InputError(
        "one of {} and {} is ONNX and the other TensorFlow, so their ops cannot be paired",
        options.first, options.second);
  }
  GraphDifference difference = compare_graphs(first.graph, second.graph);
  difference.first = options.first;
  difference.second = options.second;
  sink.write(difference);
  return difference.any() ? diverged : success;
}

}  // namespace opdiff::cli
