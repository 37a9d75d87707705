#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "opdiff/listener.h"

namespace opdiff {

// For work that is of no use unless a stage comes to its end.
struct Interrupted : std::exception {
  explicit Interrupted(fact::Interruption interruption) : interruption(std::move(interruption)) {}
  fact::Interruption interruption;
};

// Knows which stage of one call is running, and tells the listener.
class Monitor {
 public:
  // It may be null.
  explicit Monitor(Listener* listener = nullptr)
      : listener_(listener != nullptr ? listener : &nobody_) {}
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  Listener& listener() const { return *listener_; }
  void show_progress(int64_t done, int64_t total) const;
  void run_op(const Node& node, const std::function<void()>& work) const;

  // Runs a stage that a limit or a failed device may end. False if one did; what `work` found until
  // then stands.
  bool attempt(Stage stage, const std::function<void()>& work);
  // The first of each stage, since they were last taken.
  std::vector<fact::Interruption> take_interruptions() { return std::exchange(interruptions_, {}); }

  // Nothing more can run on it.
  bool has_lost_device() const { return has_lost_device_; }

 private:
  friend class StageTimer;
  void interrupt(Stage stage, fact::Obstacle obstacle);

  Listener nobody_;
  Listener* listener_;
  bool has_lost_device_ = false;
  std::vector<Stage> stages_;
  std::map<Stage, int64_t> counts_;
  std::vector<fact::Interruption> interruptions_;
};

// A stage lasts as long as this does.
class StageTimer {
 public:
  StageTimer(Monitor& monitor, Stage stage, std::optional<int64_t> step = std::nullopt);
  ~StageTimer();
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;

  // Hands its argument on.
  double note_drift(double drift) { return time_.drift.emplace(drift); }

 private:
  Monitor* monitor_;
  StageTime time_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace opdiff
