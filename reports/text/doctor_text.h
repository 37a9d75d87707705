#pragma once

#include <string>

#include "opdiff/doctor_report.h"

namespace opdiff::reports {

std::string text_report(const DoctorReport& report, bool colour);

}  // namespace opdiff::reports
