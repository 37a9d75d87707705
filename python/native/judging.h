#pragma once

#include <nanobind/nanobind.h>

namespace opdiff::python {

// `judge`, `load_reports` and `page_of`, which python/opdiff/_native.pyi describes.
void bind_judging(nanobind::module_& module);

}  // namespace opdiff::python
