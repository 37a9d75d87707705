#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>

#include "opdiff/listener.h"

namespace opdiff::python {

// Takes the GIL a few times a second, to show progress and to let Ctrl-C stop the work.
class PythonListener : public Listener {
 public:
  // The caller keeps both alive. The second may be None.
  PythonListener(nanobind::handle on_progress, nanobind::handle on_stage_end)
      : on_progress_(on_progress), on_stage_end_(on_stage_end) {}

  void on_progress(Stage stage, int64_t done, int64_t total) override;
  void on_stage_end(const StageTime& time) noexcept override;
  // What Python raised where nothing could be thrown.
  void rethrow_pending();

 private:
  nanobind::handle on_progress_;
  nanobind::handle on_stage_end_;
  std::chrono::steady_clock::time_point due_;
  std::exception_ptr pending_;
};

}  // namespace opdiff::python
