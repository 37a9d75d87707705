#include "python/native/python_listener.h"

#include <nanobind/stl/string.h>

#include <utility>

#include "opdiff/render.h"

namespace opdiff::python {

void PythonListener::on_progress(Stage stage, int64_t done, int64_t total) {
  rethrow_pending();
  if (std::chrono::steady_clock::now() < due_) return;
  const nanobind::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
  on_progress_(stage_phrase(stage), done, total);
  due_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
}

void PythonListener::on_stage_end(const StageTime& time) noexcept {
  if (on_stage_end_.is_none() || pending_) return;
  try {
    const nanobind::gil_scoped_acquire gil;
    on_stage_end_(stage_line(time));
  } catch (...) {
    pending_ = std::current_exception();
  }
}

void PythonListener::rethrow_pending() {
  if (pending_) std::rethrow_exception(std::exchange(pending_, nullptr));
}

}  // namespace opdiff::python
