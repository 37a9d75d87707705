#pragma once

#include <string>

#include "opdiff/quantisation_report.h"

namespace opdiff::reports {

// The drift against the share of the work that is left unquantised, as a figure with an SVG in it.
// Empty for fewer than two points.
std::string trade_plot(const QuantisationReport& found);

}  // namespace opdiff::reports
