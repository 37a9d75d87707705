#include "python/native/judging.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "core/error.h"
#include "core/shape.h"
#include "import/aten/import.h"
#include "number/dtype.h"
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

// A model in memory: its files, and what computes its foreign ops.
using HeldModel = std::pair<std::map<std::string, Elements>, nb::object>;

TensorRef ref_of(const Elements& elements, bool is_bfloat16 = false) {
  const size_t rank = elements.ndim();
  return {elements.data(), is_bfloat16 ? DType::bf16 : element_type(elements),
          Shape(elements.shape_ptr(), elements.shape_ptr() + rank),
          Ints(elements.stride_ptr(), elements.stride_ptr() + rank)};
}

// Both ways it copies, so that nothing of Python's is freed without the GIL.
std::vector<TensorRef> call_python(nb::handle function, int64_t number,
                                   const std::vector<TensorRef>& operands) {
  const nb::gil_scoped_acquire locked;
  nb::list given;
  for (const TensorRef& x : operands) {
    given.append(nb::make_tuple(nb::bytearray(x.data, element_count(x.shape) * size_of(x.type)),
                                name_of(x.type), x.shape));
  }
  std::vector<TensorRef> results;
  using Dense = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
  for (const Dense& y : nb::cast<std::vector<Dense>>(function(number, given))) {
    TensorRef& result = results.emplace_back(ref_of(Elements(y)));
    const auto* bytes = static_cast<const std::byte*>(y.data());
    const auto copy = std::make_shared<std::vector<std::byte>>(bytes, bytes + y.nbytes());
    result.data = copy->data();
    result.owner = copy;
  }
  return results;
}

void hold(const HeldModel& model, LoadOptions& options) {
  for (const auto& [name, content] : model.first) options.files[name] = ref_of(content);
  options.foreign_op = std::bind_front(call_python, nb::handle(model.second));
}

// The arguments of the call keep the memory alive.
void borrow(const std::vector<TensorSet>& sets, bool may_cut, std::vector<TensorSource>& sources) {
  for (const auto& [label, tensors] : sets) {
    TensorsInMemory source{.label = label, .may_cut = may_cut};
    for (const auto& [name, elements, is_bfloat16] : tensors)
      source.tensors.push_back({name, ref_of(elements, is_bfloat16)});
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
    if (command == "compare") return session.compare(model, request.run);
    return session.run(model, request.run);
  } catch (const UnwrittenTrace& unwritten) {
    write_reports(request, unwritten.report);
    throw;
  }
}

Answer judge(const std::string& command,
             const std::vector<std::pair<std::string, nb::bytes>>& arguments,
             const std::string& label, const std::vector<TensorSet>& inputs,
             const std::vector<TensorSet>& recorded, const std::optional<HeldModel>& held,
             const std::optional<HeldModel>& held_original, const std::string& original_label,
             bool anonymize, nb::handle on_progress, nb::handle on_stage_end) {
  Request request{.loading = {.label = label}, .loading_reference = {.label = original_label}};
  if (held) hold(*held, request.loading);
  if (held_original) hold(*held_original, request.loading_reference);
  for (const auto& [flag, value] : arguments) {
    flag == "--no-source" ? void(request.run.shows_source = false)
                          : apply_argument(request, {flag, string_of(value)});
  }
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
             "recorded"_a, "held"_a.none(), "held_original"_a.none(), "original_label"_a,
             "anonymize"_a, "on_progress"_a, "on_stage_end"_a.none());
  module.def("known_op", [](const std::string& op, const std::vector<std::string>& arguments) {
    const std::optional<aten::KnownOp> known = aten::known_op(op, arguments);
    return known ? std::optional(std::pair(known->arguments, known->results)) : std::nullopt;
  });
  module.def("byte_count", [](const std::string& size) {
    Request request;
    apply_argument(request, {"--max-memory", size});
    return request.resources.memory;
  });
  module.def("load_reports", load, "paths"_a);
  module.def("page_of", page_of, "json_text"_a);
}

}  // namespace opdiff::python
