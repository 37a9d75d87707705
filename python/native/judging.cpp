#include "python/native/judging.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "core/error.h"
#include "opdiff/opdiff.h"
#include "python/native/python_listener.h"

namespace opdiff::python {
namespace {

namespace nb = nanobind;

using Elements = nb::ndarray<nb::ro, nb::device::cpu>;
using TensorSet = std::pair<std::string, std::vector<std::tuple<std::string, Elements, bool>>>;
using Answer = std::pair<std::string, std::string>;

// A path need not be UTF-8, so it comes as bytes.
std::string string_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

DType element_type(const Elements& elements) {
  using enum DType;
  constexpr nb::dlpack::dtype half{static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
  for (const auto& [theirs, ours] : {std::pair(nb::dtype<bool>(), boolean),
                                     {nb::dtype<int8_t>(), i8},
                                     {nb::dtype<uint8_t>(), u8},
                                     {nb::dtype<int16_t>(), i16},
                                     {nb::dtype<uint16_t>(), u16},
                                     {nb::dtype<int32_t>(), i32},
                                     {nb::dtype<uint32_t>(), u32},
                                     {nb::dtype<int64_t>(), i64},
                                     {nb::dtype<uint64_t>(), u64},
                                     {half, f16},
                                     {nb::dtype<float>(), f32},
                                     {nb::dtype<double>(), f64}}) {
    if (elements.dtype() == theirs) return ours;
  }
  throw InputError("opdiff takes tensors of booleans, integers and floats");
}

// The arguments of the call keep the memory alive.
void borrow(const std::vector<TensorSet>& sets, bool may_cut, std::vector<TensorSource>& sources) {
  for (const auto& [label, tensors] : sets) {
    TensorsInMemory source{.label = label, .may_cut = may_cut};
    for (const auto& [name, elements, is_bfloat16] : tensors) {
      const size_t rank = elements.ndim();
      source.tensors.push_back(
          {name,
           {elements.data(), is_bfloat16 ? DType::bf16 : element_type(elements),
            Shape(elements.shape_ptr(), elements.shape_ptr() + rank),
            Ints(elements.stride_ptr(), elements.stride_ptr() + rank)}});
    }
    sources.emplace_back(std::move(source));
  }
}

Answer answer_of(const auto& report) {
  return {render(report, ReportFormat::json), render(report)};
}

void write_reports(const Request& request, const RunReport& report) {
  for (const auto& [format, path] : request.reports) write_file(path, render(report, format));
}

RunReport carry_out(const std::string& command, Request& request, bool anonymize) {
  const Model model = load_models(request);
  const Session session(request.resources);
  try {
    if (command == "fix")
      return session.fix(model, {request.run, request.output, request.headroom});
    if (command == "reduce") return session.reduce(model, {request.run, request.output, anonymize});
    return session.run(model, request.run);
  } catch (const UnwrittenTrace& unwritten) {
    write_reports(request, unwritten.report);
    throw;
  }
}

Answer judge(const std::string& command,
             const std::vector<std::pair<std::string, nb::bytes>>& arguments,
             const std::string& label, const std::vector<TensorSet>& inputs,
             const std::vector<TensorSet>& recorded, bool anonymize, nb::handle on_progress,
             nb::handle on_stage_end) {
  Request request{.loading = {.label = label}};
  for (const auto& [flag, value] : arguments) apply_argument(request, {flag, string_of(value)});
  for (const auto& [format, path] : request.reports) {
    if (path == "-") throw InputError("a report needs a file's name, and \"-\" is none");
  }
  // Only a live model has a label, and its inputs are those that its framework was fed.
  borrow(inputs, !label.empty(), request.run.inputs);
  borrow(recorded, !label.empty(), request.run.recorded);
  PythonListener listener(on_progress, on_stage_end);
  request.run.listener = &listener;

  const nb::gil_scoped_release unlocked;
  const RunReport report = carry_out(command, request, anonymize);
  write_reports(request, report);
  listener.rethrow_pending();
  return answer_of(report);
}

Answer load(const std::vector<nb::bytes>& given) {
  std::vector<std::string> paths(given.size());
  std::ranges::transform(given, paths.begin(), string_of);
  const nb::gil_scoped_release unlocked;
  return std::visit([](const auto& saved) { return answer_of(saved); }, load_saved_reports(paths));
}

std::string page_of(const std::string& json) {
  const nb::gil_scoped_release unlocked;
  return std::visit([](const auto& saved) { return render(saved, ReportFormat::html); },
                    parse_saved_report(json));
}

}  // namespace

void bind_judging(nb::module_& module) {
  using namespace nb::literals;
  module.def("judge", judge, "command"_a, "arguments"_a, nb::kw_only(), "label"_a, "inputs"_a,
             "recorded"_a, "anonymize"_a, "on_progress"_a, "on_stage_end"_a.none());
  module.def("load_reports", load, "paths"_a);
  module.def("page_of", page_of, "json_text"_a);
}

}  // namespace opdiff::python
