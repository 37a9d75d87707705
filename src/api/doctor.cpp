#include "api/devices.h"
#include "kernel_check/product_checks.h"
#include "opdiff/session.h"
#include "reference/host/machine_info.h"

namespace opdiff {

DoctorReport Session::doctor(Listener* listener) const {
  api::Devices devices(resources_);
  DoctorReport report{
      {host::cpu_name(), devices.thread_count, host::machine_memory(), host::blas_name()}};
  try {
    devices.open_gpu(false);
    report.why_no_gpu = devices.why_no_gpu;
  } catch (const DeviceError& error) {
    report.why_no_gpu = error.what();
    report.gpu_is_broken = true;
  }
  Monitor monitor(listener);
  if (devices.gpu) {
    report.gpu = devices.gpu->info();
    check_gpu(*devices.gpu, report, monitor);
  }
  check_cpu(devices.reference, report, monitor);
  return report;
}

}  // namespace opdiff
