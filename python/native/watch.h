#pragma once

#include <nanobind/nanobind.h>

namespace opdiff::python {

// The submodule `watch`: the engine that follows a program's suspects, and its reports.
void bind_watch(nanobind::module_& module);

void bind_watch_facts(nanobind::module_& submodule);

}  // namespace opdiff::python
