#pragma once

// The JSON key of each fact, once for the writer and the reader. `key(name, member)` does either.

#include <concepts>

#include "opdiff/watch_report.h"

namespace opdiff::watch {

constexpr int json_format_version = 1;

template <class T, class Fact>
concept Is = std::same_as<std::remove_const_t<T>, Fact>;

void for_each_key(Is<Statistics> auto& x, auto key) {
  key("min", x.min);
  key("max", x.max);
  key("mean", x.mean);
  key("nan", x.nan);
  key("inf", x.inf);
  key("zero", x.zero);
  key("finite", x.finite);
}

void for_each_key(Is<Line> auto& x, auto key) {
  key("file", x.file);
  key("short_file", x.short_file);
  key("line", x.number);
  key("function", x.function);
  key("text", x.text);
}

void for_each_key(Is<Site> auto& x, auto key) {
  key("op", x.op);
  key("type", x.type);
  key("kind", x.kind);
  key("phase", x.phase);
  key("step", x.step);
  key("module", x.module);
  key("source", x.source);
  key("caller", x.caller);
  key("node", x.node);
  key("tensorflow", x.is_tensorflow);
  key("iterations", x.iterations);
}

void for_each_key(Is<TensorFacts> auto& x, auto key) {
  key("name", x.name);
  key("dtype", x.dtype);
  key("shape", x.shape);
  key("statistics", x.statistics);
  key("producer", x.producer);
  key("element", x.element);
}

void for_each_key(Is<Hop> auto& x, auto key) {
  for_each_key(x.site, key);
  key("nan", x.nan);
  key("inf", x.inf);
  key("drift", x.drift);
}

void for_each_key(Is<Arrival> auto& x, auto key) {
  key("sink", x.sink);
  key("name", x.name);
  key("step", x.step);
  key("target", x.target);
  key("reference", x.reference);
  key("drift", x.drift);
  key("tolerance", x.tolerance);
}

void for_each_key(Is<Movement> auto& x, auto key) {
  key("name", x.name);
  key("steps", x.steps);
  key("size", x.size);
  key("moved", x.moved);
  key("wanted", x.wanted);
  key("others", x.others);
}

void for_each_key(Is<Culprit> auto& x, auto key) {
  auto& suspect = x.suspect;
  for_each_key(suspect.site, key);
  key("cause", suspect.cause);
  key("event", suspect.event);
  key("rank", suspect.rank);
  key("operands", suspect.operands);
  key("forward_values", suspect.forward_values);
  key("result", suspect.result);
  key("reference", suspect.reference);
  key("bad_elements", suspect.bad_elements);
  key("first_index", suspect.first_index);
  key("first_reference", suspect.first_reference);
  key("rows", suspect.rows);
  key("constant", suspect.constant);
  key("related", suspect.related);
  key("path", x.path);
  key("hops", x.hops);
  key("reaches", x.arrival);
  key("movement", x.movement);
  key("check", x.check);
}

void for_each_key(Is<Finding> auto& x, auto key) {
  for_each_key(x.site, key);
  key("cause", x.cause);
  key("event", x.event);
  key("effect", x.effect);
  key("times", x.times);
  key("skipped_steps", x.skipped_steps);
  key("allowed", x.is_allowed);
  key("rank", x.rank);
}

void for_each_key(Is<Gap> auto& x, auto key) {
  key("kind", x.kind);
  key("name", x.name);
  key("source", x.source);
}

void for_each_key(Is<ModuleRange> auto& x, auto key) {
  key("module", x.module);
  key("dtype", x.dtype);
  key("first_step", x.first_step);
  key("steps_per_point", x.steps_per_point);
  key("peaks", x.peaks);
}

void for_each_key(Is<WatchReport> auto& x, auto key) {
  key("verdict", x.verdict);
  key("program", x.program);
  key("culprit", x.culprit);
  key("findings", x.findings);
  key("not_judged", x.gaps);
  key("ending", x.ending);
  key("error", x.error);
  key("from_step", x.from_step);
  key("steps", x.steps);
  key("skipped_steps", x.skipped_steps);
  key("watched_ops", x.ops);
  key("checked_ops", x.checked_ops);
  key("narrowest", x.precision);
  key("devices", x.devices);
  key("deferred", x.is_deferred);
  key("ranks", x.ranks);
  key("world_size", x.world_size);
  key("ranges", x.ranges);
}

}  // namespace opdiff::watch
