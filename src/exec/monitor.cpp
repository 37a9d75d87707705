#include "exec/monitor.h"

#include <algorithm>

#include "core/error.h"
#include "exec/op_frame.h"

namespace opdiff {

void Monitor::show_progress(int64_t done, int64_t total) const {
  listener_->on_progress(stages_.empty() ? Stage::loading : stages_.back(), done, total);
}

void Monitor::run_op(const Node& node, const std::function<void()>& work) const {
  listener_->on_op_begin(node.name, node.type);
  opdiff::run_op(node.name.c_str(), node.type.c_str(), work);
  listener_->on_op_end();
}

bool Monitor::attempt(Stage stage, const std::function<void()>& work) {
  const StageTimer timer(*this, stage);
  try {
    work();
    return true;
  } catch (const LimitError& limit) {
    interrupt(stage, fact::Text{limit.what()});
  } catch (const DeviceError& failure) {
    has_lost_device_ = true;
    interrupt(stage, fact::DeviceFailure{failure.what()});
  } catch (const std::bad_alloc&) {
    interrupt(stage, fact::Impasse::out_of_memory);
  }
  return false;
}

void Monitor::interrupt(Stage stage, fact::Obstacle obstacle) {
  if (std::ranges::count(interruptions_, stage, &fact::Interruption::stage) > 0) return;
  interruptions_.push_back({stage, std::move(obstacle)});
  listener_->on_interruption(interruptions_.back());
}

StageTimer::StageTimer(Monitor& monitor, Stage stage, std::optional<int64_t> step)
    : monitor_(&monitor),
      time_{.stage = stage,
            .depth = static_cast<int>(monitor.stages_.size()),
            .number = ++monitor.counts_[stage],
            .step = step} {
  monitor.stages_.push_back(stage);
}

StageTimer::~StageTimer() {
  monitor_->stages_.pop_back();
  time_.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  monitor_->listener_->on_stage_end(time_);
}

}  // namespace opdiff
