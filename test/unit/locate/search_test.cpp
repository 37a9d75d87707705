// The search for the culprit, on curves of drift that are written down here.

#include "locate/search.h"

#include <doctest/doctest.h>

#include <cmath>
#include <functional>

namespace opdiff {
namespace {

// From each key's step on, D has that value. So {{7, 0.3}} is a rise at step 7.
class Staircase : public DriftCurve {
 public:
  Staircase(int64_t steps, std::map<int64_t, double> levels)
      : DriftCurve(steps, levels.rbegin()->second, 0.02), levels_(std::move(levels)) {}

  int64_t replays() const { return std::ssize(measured()) - 2; }

 private:
  double measure(int64_t step) override {
    const auto after = levels_.lower_bound(step);
    return after == levels_.begin() ? 0 : std::prev(after)->second;
  }

  std::map<int64_t, double> levels_;
};

std::vector<Event> overflows_at(const Ints& steps) {
  std::vector<Event> events;
  for (const int64_t step : steps) events.push_back({step, 0, {.cause = Cause::overflow}});
  return events;
}

std::vector<Effect> effects_of(const std::vector<Event>& events) {
  std::vector<Effect> effects;
  for (const Event& event : events) effects.push_back(event.finding.effect);
  return effects;
}

TEST_CASE("the search finds a lone rise wherever it is, in a bisection's replays") {
  for (int64_t step = 0; step < 100; ++step) {
    Staircase curve(100, {{step, 0.3}});
    CHECK(find_culprit_step(curve, {}, std::nullopt) == step);
    CHECK(curve.replays() <= 7);
  }
}

TEST_CASE("a right guess takes two replays, and a wrong one does not mislead") {
  Staircase guessed(10'000, {{4321, 0.3}});
  CHECK(find_culprit_step(guessed, {}, 4321) == 4321);
  CHECK(guessed.replays() == 2);
  for (const int64_t guess : {0, 4320, 4322, 9999}) {
    Staircase curve(10'000, {{4321, 0.3}});
    CHECK(find_culprit_step(curve, {}, guess) == 4321);
  }
}

TEST_CASE("the first overflow is harmless if the drift does not rise there") {
  Staircase curve(50, {{30, INFINITY}});
  std::vector<Event> events = overflows_at({5, 30, 40});
  CHECK(find_culprit_step(curve, events, 5) == 30);
  CHECK(effects_of(events) == std::vector{Effect::harmless, Effect::harmful, Effect::unknown});
}

TEST_CASE("a harmful finding comes before a later and larger rise") {
  Staircase curve(50, {{10, 0.05}, {30, 0.9}});
  std::vector<Event> events = overflows_at({10});
  CHECK(find_culprit_step(curve, events, std::nullopt) == 10);
  Staircase unmarked(50, {{10, 0.05}, {30, 0.9}});
  CHECK(find_culprit_step(unmarked, {}, std::nullopt) == 30);
}

TEST_CASE("a slow build-up is blamed where it passes the tolerance and half of its end") {
  const auto culprit_of_slope = [](double slope) {
    std::map<int64_t, double> levels;
    for (int64_t step = 0; step < 64; ++step) levels[step] = slope * static_cast<double>(step + 1);
    Staircase curve(64, levels);
    return find_culprit_step(curve, {}, std::nullopt);
  };
  CHECK(culprit_of_slope(0x1p-8) == 32);   // half of 0.25 is passed with the 33rd step
  CHECK(culprit_of_slope(0x1p-11) == 40);  // 41 / 2048 is the first over 0.02
  CHECK(culprit_of_slope(0x1p-3) == 4);    // 0.5 is less than half of 8
}

TEST_CASE("a thousand findings cost few replays") {
  Ints steps;
  for (int64_t step = 0; step < 1000; ++step) steps.push_back(10 * step);
  std::vector<Event> events = overflows_at(steps);
  Staircase curve(10'000, {{7000, INFINITY}});
  CHECK(find_culprit_step(curve, events, 0) == 7000);
  CHECK(std::ranges::count(effects_of(events), Effect::harmless) == 700);
  CHECK(curve.replays() <= 12);
}

TEST_CASE("a thousand harmful findings cost few replays too") {
  std::map<int64_t, double> levels;
  for (int64_t step = 0; step < 1000; ++step) levels[step] = step % 2 == 0 ? 0.1 : 0.05;
  levels[1000] = 0.9;
  Staircase curve(2000, levels);
  std::vector<Event> events = overflows_at(iota(0, 1001));
  CHECK(find_culprit_step(curve, events, 0) == 0);
  CHECK(events.back().finding.effect == Effect::harmful);
  CHECK(curve.replays() <= 50);
}

TEST_CASE("a gross fault that every layer repeats costs one bisection") {
  std::map<int64_t, double> levels;
  Ints steps{3};
  for (int64_t layer = 1; layer < 64; ++layer) {
    steps.push_back(100 * layer);
    levels[100 * layer] = 0.2 * std::sqrt(layer);
  }
  Staircase curve(6400, levels);
  std::vector<Event> events = overflows_at(steps);
  CHECK(find_culprit_step(curve, events, 3) == 100);
  CHECK(events[0].finding.effect == Effect::harmless);
  CHECK(events[1].finding.effect == Effect::harmful);
  CHECK(std::ranges::count(effects_of(events), Effect::harmless) == 1);
  CHECK(curve.replays() <= 8);
}

TEST_CASE("rounding just before the op that first drifts is found at once") {
  Staircase curve(1000, {{599, 0.3}});
  CHECK(find_culprit_step(curve, {}, 600) == 599);
  CHECK(curve.replays() == 3);
}

TEST_CASE("a search that is cut short still brackets the culprit") {
  Staircase curve(100, {{42, 0.3}});
  CHECK(bracket_of_crossing(curve) == std::pair<int64_t, int64_t>(0, 100));
  for (const int64_t step : {50, 25, 80}) curve.drift_at(step);
  CHECK(bracket_of_crossing(curve) == std::pair<int64_t, int64_t>(25, 50));
}

}  // namespace
}  // namespace opdiff
