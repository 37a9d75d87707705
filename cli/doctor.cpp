#include "cli/doctor.h"

#include "cli/hardware.h"
#include "cli/progress_bar.h"
#include "cli/report_sink.h"
#include "host/machine.h"
#include "verdict/product_checks.h"

namespace opdiff::cli {
namespace {

Checkup examine(const DoctorOptions& options, const Console& console) {
  Hardware hardware(options.hardware);
  Checkup checkup{
      {host::cpu_name(), hardware.thread_count, host::machine_memory(), host::blas_name()}};
  try {
    hardware.open_gpu(false);
    checkup.why_no_gpu = hardware.why_no_gpu;
  } catch (const DeviceError& error) {
    checkup.why_no_gpu = error.what();
    checkup.gpu_is_broken = true;
  }
  ProgressBar bar(console.error);
  const Progress progress = std::bind_front(&ProgressBar::show, &bar);
  if (hardware.gpu) {
    checkup.gpu = hardware.gpu->info();
    check_gpu(*hardware.gpu, checkup, progress);
  }
  check_cpu(hardware.reference, checkup, progress);
  return checkup;
}

}  // namespace

ExitCode doctor_command(const DoctorOptions& options, const Console& console) {
  const ReportSink sink(console, options.json);
  const Checkup checkup = examine(options, console);
  sink.write(checkup);
  return std::array{success, success, incomplete, diverged}.at(
      static_cast<size_t>(checkup.worst()));
}

}  // namespace opdiff::cli
