#pragma once

// All that `opdiff doctor` found. Reports read this and nothing else.

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "opdiff/device_info.h"
#include "opdiff/facts/warnings.h"

namespace opdiff {

// From the best to the worst.
enum class CheckOutcome : uint8_t { passed, skipped, failed_to_run, wrong };

constexpr std::string_view name_of(CheckOutcome outcome) {
  return std::array{"passed", "skipped", "error", "wrong"}.at(static_cast<size_t>(outcome));
}

struct ProductCheck {
  std::string device;  // "cpu" or "gpu"
  std::string what;
  std::string precision;
  CheckOutcome outcome = CheckOutcome::passed;
  std::optional<fact::CheckDetail> detail;
  double seconds = 0;
};

struct MachineInfo {
  std::string cpu;
  int threads = 0;
  int64_t memory = 0;
  std::string blas;
};

struct DoctorReport {
  MachineInfo machine;
  std::optional<DeviceInfo> gpu;
  std::string why_no_gpu;
  bool gpu_is_broken = false;
  std::vector<ProductCheck> checks;
  // Whether the GPU's products cut their operands to TF32.
  std::optional<bool> tf32_when_asked;
  std::optional<bool> tf32_unasked;

  CheckOutcome worst() const {
    CheckOutcome outcome = gpu_is_broken ? CheckOutcome::failed_to_run : CheckOutcome::passed;
    for (const ProductCheck& check : checks) outcome = std::max(outcome, check.outcome);
    return outcome;
  }
};

}  // namespace opdiff
