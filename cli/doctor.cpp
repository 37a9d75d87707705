#include "cli/doctor.h"

#include "cli/devices.h"
#include "cli/progress_bar.h"
#include "cli/report_sink.h"
#include "kernel_check/product_checks.h"
#include "reference/host/machine_info.h"

namespace opdiff::cli {
namespace {

DoctorReport examine(const DoctorOptions& options, const Console& console) {
  Devices devices(options.hardware);
  DoctorReport report{
      {host::cpu_name(), devices.thread_count, host::machine_memory(), host::blas_name()}};
  try {
    devices.open_gpu(false);
    report.why_no_gpu = devices.why_no_gpu;
  } catch (const DeviceError& error) {
    report.why_no_gpu = error.what();
    report.gpu_is_broken = true;
  }
  ProgressBar bar(console.error);
  const Progress progress = std::bind_front(&ProgressBar::show, &bar);
  if (devices.gpu) {
    report.gpu = devices.gpu->info();
    check_gpu(*devices.gpu, report, progress);
  }
  check_cpu(devices.reference, report, progress);
  return report;
}

}  // namespace

ExitCode doctor_command(const DoctorOptions& options, const Console& console) {
  const ReportSink sink(console, options.json);
  const DoctorReport report = examine(options, console);
  sink.write(report);
  return std::array{success, success, incomplete, diverged}.at(static_cast<size_t>(report.worst()));
}

}  // namespace opdiff::cli
