// The facts that the adapter of a framework hands to the engine, and the reports made of them.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "opdiff/render.h"
#include "opdiff/session.h"
#include "python/native/watch.h"
#include "reports/watch/formats.h"
#include "watch/call.h"
#include "watch/forecast.h"
#include "watch/merge.h"

namespace opdiff::watch {
namespace {

namespace nb = nanobind;

template <class Enum>
void bind_named(nb::module_& module, const char* name, Enum last) {
  nb::enum_<Enum> bound(module, name);
  for (int code = 0; code <= static_cast<int>(last); ++code) {
    std::string word(name_of(static_cast<Enum>(code)));
    std::ranges::replace(word, '-', '_');
    bound.value(word.c_str(), static_cast<Enum>(code));
  }
}

void bind_enums(nb::module_& module) {
  bind_named(module, "Phase", Phase::optimizer);
  bind_named(module, "Event", Event::surrogate);
  bind_named(module, "OpKind", OpKind::collective);
  bind_named(module, "Sink", Sink::error);
  bind_named(module, "GapKind", GapKind::unchecked_step);
  bind_named(module, "Ending", Ending::interrupted);
  bind_named(module, "ElementType", DType::f64);
  nb::enum_<Formula>(module, "Formula")
      .value("same", Formula::same)
      .value("bounded", Formula::bounded)
      .value("sum", Formula::sum)
      .value("difference", Formula::difference)
      .value("product", Formula::product)
      .value("quotient", Formula::quotient)
      .value("blend", Formula::blend)
      .value("plus_product", Formula::plus_product)
      .value("plus_quotient", Formula::plus_quotient)
      .value("adaptive_update", Formula::adaptive_update);
}

void bind_calls(nb::module_& module) {
  using std::optional;
  using std::string;
  nb::class_<Range>(module, "Range")
      .def(nb::init<double, double, bool, bool>())
      .def_ro("low", &Range::low)
      .def_ro("high", &Range::high)
      .def_ro("has_nan", &Range::has_nan)
      .def_ro("has_inf", &Range::has_inf)
      .def_prop_ro("is_finite", &Range::is_finite)
      .def("united", &united);
  const nb::class_<Statistics> statistics(module, "Statistics");
  nb::class_<Line>(module, "Line").def(nb::init<string, string, int64_t, string, string>());
  nb::class_<Site>(module, "Site")
      .def(nb::init<string, string, string, optional<Line>, optional<Line>, Phase, int64_t, string,
                    OpKind>())
      .def("in_tensorflow", [](Site site, Ints iterations) {
        site.is_tensorflow = true;
        site.iterations = std::move(iterations);
        return site;
      });
  nb::class_<TensorFacts>(module, "TensorFacts")
      .def(nb::init<string, DType, Shape, Statistics, optional<Site>, optional<double>>());
  nb::class_<Operand>(module, "Operand")
      .def(nb::init<Range, optional<Taint>, Range, optional<OpKind>>());
  nb::class_<LostConstant>(module, "LostConstant").def_ro("stored", &LostConstant::stored);
  nb::class_<Call>(module, "Call")
      .def(nb::init<Site, std::vector<Operand>, std::vector<double>, std::vector<LostConstant>,
                    Shape, bool>());
}

void bind_report(nb::module_& module) {
  nb::class_<WatchReport>(module, "WatchReport")
      .def(nb::init<>())
      .def_static("from_json", &read_json_report)
      .def_static("merged", [](const std::vector<WatchReport>& parts) { return merge(parts); })
      .def_rw("program", &WatchReport::program)
      .def_rw("ranks", &WatchReport::ranks)
      .def_rw("world_size", &WatchReport::world_size)
      .def_rw("devices", &WatchReport::devices)
      .def_rw("precision", &WatchReport::precision)
      .def_rw("from_step", &WatchReport::from_step)
      .def_rw("steps", &WatchReport::steps)
      .def_rw("skipped_steps", &WatchReport::skipped_steps)
      .def_rw("ops", &WatchReport::ops)
      .def_rw("is_deferred", &WatchReport::is_deferred)
      .def_rw("ending", &WatchReport::ending)
      .def_rw("error", &WatchReport::error)
      .def_prop_ro("verdict", [](const WatchReport& report) { return name_of(report.verdict); })
      .def_prop_ro("has_received_its_fault",
                   [](const WatchReport& report) {
                     return report.culprit && report.culprit->suspect.event == Event::received;
                   })
      .def_prop_ro("outcome", [](const WatchReport& report) { return name_of(report.outcome()); })
      .def("held_to",
           [](const WatchReport& report, const WatchReport& baseline, const std::string& path) {
             SavedReport saved = report;
             hold_to_baseline(saved, baseline, path);
             return std::get<WatchReport>(saved);
           })
      .def("without_source",
           [](const WatchReport& report) {
             SavedReport saved = report;
             omit_source_text(saved);
             return std::get<WatchReport>(saved);
           })
      .def("sarif", [](const WatchReport& report) { return render(report, ReportFormat::sarif); })
      .def("text", &text_report)
      .def("json", &json_report)
      .def("junit", &junit_report)
      .def("html", &html_report);
}

}  // namespace
}  // namespace opdiff::watch

void opdiff::python::bind_watch_facts(nanobind::module_& submodule) {
  watch::bind_enums(submodule);
  watch::bind_calls(submodule);
  watch::bind_report(submodule);
}
