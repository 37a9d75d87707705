#include "python/native/watch.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/error.h"
#include "opdiff/files.h"
#include "reports/json/reader.h"
#include "watch/forecast.h"
#include "watch/watcher.h"

namespace opdiff::watch {
namespace {

namespace nb = nanobind;

// All arrive by DLPack, and none is copied.
using AnyFloats = nb::ndarray<nb::ro, nb::device::cpu>;
using Doubles = nb::ndarray<double, nb::c_contig, nb::device::cpu>;
using MaybeDoubles = std::optional<Doubles>;

TensorView view_of(const AnyFloats& array) {
  using Code = nb::dlpack::dtype_code;
  const auto code = static_cast<Code>(array.dtype().code);
  const int bits = array.dtype().bits;
  if ((code != Code::Float && code != Code::Bfloat) || bits < 16 || bits > 64)
    throw InputError("expected floats of 16, 32 or 64 bits");
  if (!array.data() && array.size() > 0) throw InputError("expected a tensor that has memory");
  DType type = code == Code::Bfloat ? DType::bf16 : DType::f16;
  if (bits > 16) type = bits == 32 ? DType::f32 : DType::f64;
  return {
      array.data(), type, {array.shape_ptr(), array.ndim()}, {array.stride_ptr(), array.ndim()}};
}

std::span<double> span_of(const Doubles& array) { return {array.data(), array.size()}; }

std::span<double> span_like(const Doubles& real, const MaybeDoubles& array) {
  if (!array) return {};
  if (array->size() != real.size())
    throw InputError("expected {} values, but found {}", real.size(), array->size());
  return span_of(*array);
}

Result result_of(std::string name, DType type, const Doubles& real, const MaybeDoubles& on_real,
                 const MaybeDoubles& on_shadow) {
  return {std::move(name),
          {real.shape_ptr(), real.shape_ptr() + real.ndim()},
          {type, span_of(real), span_like(real, on_real), span_like(real, on_shadow)}};
}

// A tensor at a sink.
struct SinkTensor {
  Sink sink;
  std::string name;
  int64_t step;
  DType type;
  Doubles real;
  MaybeDoubles shadow;
  MaybeDoubles before;
  bool may_be_a_cache;

  SinkValues values() const {
    return {sink,
            name,
            step,
            type,
            span_of(real),
            span_like(real, shadow),
            span_like(real, before),
            may_be_a_cache};
  }
};

// In FP64: on the program's operands, on their shadows, and room for the new shadow.
struct Reruns {
  Doubles on_real;
  Doubles on_shadow;
  Doubles shadow;
};

std::pair<std::optional<Taint>, bool> follow(Watcher& watcher, const Call& call, std::string name,
                                             DType type, const Doubles& real,
                                             const std::optional<Reruns>& reruns) {
  Result result = result_of(std::move(name), type, real, {}, {});
  std::span<double> shadow;
  if (reruns) {
    result.values.on_real = span_like(real, reruns->on_real);
    result.values.on_shadow = span_like(real, reruns->on_shadow);
    shadow = span_like(real, reruns->shadow);
  }
  Watcher::Outcome outcome = watcher.follow(call, result, shadow);
  return {std::move(outcome.taint), outcome.is_new};
}

void bind_taint(nb::module_& module) {
  nb::class_<Taint>(module, "Taint")
      .def_prop_ro("has_shadow", [](const Taint& x) { return x.reference == Reference::shadow; })
      .def_prop_ro("is_surely_wrong",
                   [](const Taint& x) { return x.reference == Reference::wrong; })
      .def_prop_ro("first_index", [](const Taint& x) { return x.suspect->facts.first_index; })
      .def("outranks", &outranks)
      .def("accept", [](Taint& x) { x.is_accepted = true; })
      .def("forget_fp64", &Taint::forget_fp64)
      .def_prop_ro("is_finite", [](const Taint& x) { return x.deviation.is_finite(); })
      .def_prop_ro("is_mask",
                   [](const Taint& x) { return x.suspect->facts.event == Event::mask_overflow; })
      .def_prop_ro("is_allowed", [](const Taint& x) { return x.suspect->finding->is_allowed; })
      .def_prop_ro("has_nan", [](const Taint& x) { return x.deviation.nan > 0; })
      .def("describe",
           [](const Taint& x, std::vector<TensorFacts> operands, std::vector<TensorFacts> forward,
              std::optional<Site> related) {
             x.suspect->facts.operands = std::move(operands);
             x.suspect->facts.forward_values = std::move(forward);
             x.suspect->facts.related = std::move(related);
           })
      .def("keep_evidence", [](const Taint& x, nb::object evidence) {
        x.suspect->evidence = std::make_shared<nb::object>(std::move(evidence));
      });
}

void bind_watcher(nb::module_& module) {
  nb::class_<SinkTensor>(module, "SinkTensor")
      .def(
          nb::init<Sink, std::string, int64_t, DType, Doubles, MaybeDoubles, MaybeDoubles, bool>());
  nb::class_<Reruns>(module, "Reruns").def(nb::init<Doubles, Doubles, Doubles>());
  nb::class_<Watcher>(module, "Watcher")
      .def(nb::init<>())
      .def_static("needs_fp64", &Watcher::needs_fp64)
      .def("follow", &follow)
      .def("is_heir", &Watcher::is_heir)
      .def("pass_on",
           [](Watcher& x, const Call& call, DType type, const AnyFloats& values) {
             return x.pass_on(call, type, count_non_finite(view_of(values)));
           })
      .def("mark",
           [](Watcher& x, Event event, const Call& call, std::string name, DType type,
              const Doubles& real, const MaybeDoubles& shadow) {
             if (!shadow && event == Event::stale_copy)
               throw InputError("expected a shadow for {}", name_of(event));
             return x.mark(event, call, result_of(std::move(name), type, real, {}, shadow));
           })
      .def("reach", [](Watcher& x, const Taint& taint,
                       const SinkTensor& tensor) { return x.reach(taint, tensor.values()); })
      .def("escape", [](Watcher& x, const Taint& taint,
                        const SinkTensor& tensor) { x.escape(taint, tensor.values()); })
      .def("lose_track", &Watcher::lose_track)
      .def("skip_step", [](Watcher& x, const std::vector<Taint>& taints) { x.skip_step(taints); })
      .def("set_loss_scale", &Watcher::set_loss_scale)
      .def("end_step", &Watcher::end_step)
      .def("judge_updates",
           [](Watcher& x, Site site, std::string name, DType type, Shape shape, int64_t steps,
              const Doubles& start, const Doubles& real, const Doubles& reference) {
             x.judge_updates({std::move(site), std::move(name), type, std::move(shape), steps,
                              span_of(start), span_like(start, real), span_like(start, reference)});
           })
      .def("add_gap",
           [](Watcher& x, GapKind kind, std::string name, std::optional<Line> source) {
             x.add_gap({kind, std::move(name), std::move(source)});
           })
      .def("take_check",
           [](Watcher& x, const std::string& json, const Site& site, bool is_allowed) {
             x.take_check(reports::read_json_report(json, "a step's report"), site, is_allowed);
           })
      .def("add_surrogate", &Watcher::add_surrogate)
      .def("add_range", [](Watcher& x, const std::string& name, int64_t step, DType type,
                           const Range& range) { x.history().add(name, step, type, range); })
      .def_prop_ro("has_ruined_number", &Watcher::has_ruined_number)
      .def_prop_ro("has_skipped_step", &Watcher::has_skipped_step)
      .def_prop_ro("has_diverged", [](const Watcher& x) { return x.culprit().has_value(); })
      .def_prop_ro("has_met_non_finite", &Watcher::has_met_non_finite)
      .def_prop_ro("evidence",
                   [](const Watcher& x) {
                     return x.evidence() ? *static_cast<nb::object*>(x.evidence().get())
                                         : nb::none();
                   })
      .def("report", &Watcher::report);
}

void bind_functions(nb::module_& module) {
  module.attr("least_steps_of_updates") = least_steps_of_updates;
  module.def("scan", [](const AnyFloats& array) { return scan(view_of(array)); });
  module.def("summarise", [](const AnyFloats& array) { return summarise(view_of(array)); });
  module.def("differs", [](const Doubles& real, const Doubles& shadow) {
    return deviation_of(span_of(real), span_like(real, shadow)).differing > 0;
  });
  module.def("forecast", [](Formula formula, const std::vector<Range>& operands, double factor,
                            DType type) { return forecast(formula, operands, factor, type); });
  module.def("only_passes_infinities",
             [](Formula formula, const std::vector<Range>& operands, double factor, DType type) {
               return only_passes_infinities(formula, operands, factor, type);
             });
  module.def("lost_constant", &lost_constant);
  module.def("write_file", [](const nb::bytes& path, const nb::bytes& content) {
    write_file({path.c_str(), path.size()}, std::string(content.c_str(), content.size()));
  });
}

}  // namespace
}  // namespace opdiff::watch

void opdiff::python::bind_watch(nanobind::module_& module) {
  nanobind::module_ submodule = module.def_submodule("watch");
  // A program's libraries may keep its globals, and a report among them, beyond Python's end.
  nanobind::set_leak_warnings(false);
  watch::bind_taint(submodule);
  bind_watch_facts(submodule);
  watch::bind_watcher(submodule);
  watch::bind_functions(submodule);
}
