#include "reports/html/data.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "core/shape.h"
#include "core/text.h"
#include "number/format.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/sections.h"

namespace opdiff::reports {
namespace {

using Data = nlohmann::json;

// As text that JavaScript's Number() reads, since JSON has no infinity.
Data figure(double value, int digits = 5) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return fmt::format("{:.{}g}", value, digits);
}

Data side_data(const std::optional<Statistics>& x) {
  if (!x) return nullptr;
  return {figure(x->min), figure(x->max), figure(x->mean), x->nan, x->inf};
}

Data format_data(Format format) {
  const FormatTraits& limits = traits(format);
  return {{"name", uppercase(limits.name)},
          {"largest", limits.largest},
          {"normal", limits.smallest_normal()},
          {"smallest", std::ldexp(limits.smallest_normal(), -limits.fraction_bits)}};
}

Data exponents_data(const Exponents& x) {
  return {
      {"least", x.least}, {"counts", x.counts}, {"zero", x.zero}, {"inf", x.inf}, {"nan", x.nan}};
}

Data closeups_data(const std::vector<Closeup>& closeups) {
  Data all = Data::array();
  for (const Closeup& x : closeups) {
    Data worst = Data::array();
    for (const Element& element : x.worst)
      worst.push_back({element.index, figure(element.reference, 9), figure(element.target, 9)});
    all.push_back({{"tensor", printable(x.tensor)},
                   {"isInput", x.is_input},
                   {"shape", x.shape},
                   {"iterations", x.iterations},
                   {"format", x.format ? format_data(*x.format) : Data()},
                   {"reference", exponents_data(x.reference)},
                   {"target", exponents_data(x.target)},
                   {"rule", printable(sentence_or_empty(x.rule))},
                   {"wrong", x.wrong},
                   {"map", x.map},
                   {"axes", x.axes},
                   {"worst", worst}});
  }
  return all;
}

class PageData {
 public:
  explicit PageData(const RunReport& result) : result_(&result) {
    for (size_t place = 0; place < result.ops.size(); ++place) {
      const OpReport& op = result.ops[place];
      places_.emplace(op.op.name, place);
      for (const TensorReport& tensor : op.outputs) producers_.emplace(tensor.name, place);
    }
  }

  Data whole() {
    const RunReport& result = *result_;
    Data data{{"side", target_label(result)},
              {"format", format_data(result.target.narrowest)},
              {"tolerances", Data::array()},
              {"culprit", result.culprit ? culprit(*result.culprit) : Data()},
              {"findings", Data::array()},
              {"samples", Data::array()},
              {"ops", Data::array()}};
    for (const OutputReport& output : result.outputs)
      data["tolerances"].push_back(figure(output.tolerance));
    for (const SampleReport& sample : result.samples) {
      if (sample.verdict != Verdict::incomplete)
        data["samples"].push_back({figure(sample.drift, 3), sample.verdict == Verdict::diverged});
    }
    for (const Finding* finding : other_findings(result)) {
      const auto place = places_.find(finding->op.name);
      data["findings"].push_back({place == places_.end() ? Data() : Data(place->second),
                                  word(name_of(finding->effect)), word(name_of(finding->cause)),
                                  finding->iterations, word(finding_sentence(result, *finding)),
                                  closeups_data(finding->closeups)});
    }
    for (const OpReport& op : result.ops) data["ops"].push_back(row(op));
    data["words"] = std::move(words_);
    return data;
  }

 private:
  // Text that tends to recur is written once.
  size_t word(std::string_view text) {
    const auto [known, added] = numbers_.try_emplace(std::string(text), words_.size());
    if (added) words_.push_back(printable(text));
    return known->second;
  }

  // The place of the op that gives it, or else its name.
  Data source(const std::string& tensor) const {
    const auto found = producers_.find(tensor);
    return found == producers_.end() ? Data(printable(tensor)) : Data(found->second);
  }

  Data row(const OpReport& op) {
    Data sources = Data::array();
    for (const std::string& input : op.inputs) sources.push_back(source(input));
    Data tensors = Data::array();
    for (const TensorReport& tensor : op.outputs) {
      // A result's name is mostly the op's and a suffix.
      const bool extends = tensor.name.starts_with(op.op.name);
      tensors.push_back({extends ? 1 : 0, word(tensor.name.substr(extends ? op.op.name.size() : 0)),
                         word(to_string(tensor.shape)),
                         tensor.is_hole && !tensor.target ? Data() : figure(tensor.drift, 3),
                         side_data(tensor.reference), side_data(tensor.target)});
    }
    std::vector<std::string> remarks{sentence_or_empty(op.warning),
                                     op.variation ? "varies " + sentence(*op.variation) : ""};
    std::erase(remarks, "");
    return {printable(op.op.name),
            word(op.op.type),
            word(op.precision ? name_of(*op.precision) : ""),
            word(origin(op.op.source)),
            word(fmt::format("{}", fmt::join(remarks, "; "))),
            op.bound_ratio ? figure(*op.bound_ratio, 3) : Data(),
            sources,
            tensors,
            word(op.op.source.module),
            op.headroom ? figure(*op.headroom, 3) : Data()};
  }

  Data culprit(const Culprit& culprit) const {
    Data data{{"place", culprit.place == 0 ? Data() : Data(culprit.place - 1)},
              {"name", printable(culprit.op.name)},
              {"cause", name_of(culprit.cause)},
              {"closeups", closeups_data(culprit.closeups)},
              {"path", Data::array()},
              {"output", nullptr}};
    for (const std::string& tensor : culprit.path) data["path"].push_back(source(tensor));
    for (const OutputReport& output : result_->outputs) {
      if (culprit.path.empty() || output.tensor.name != culprit.path.back()) continue;
      data["output"] = {{"name", printable(output.tensor.name)},
                        {"drift", figure(output.tensor.drift)},
                        {"sound", output.is_sound()}};
    }
    return data;
  }

  const RunReport* result_;
  std::unordered_map<std::string, size_t> places_;
  std::unordered_map<std::string, size_t> producers_;
  std::unordered_map<std::string, size_t> numbers_;
  std::vector<std::string> words_;
};

}  // namespace

std::string html_data(const RunReport& result) {
  std::string safe;
  // Neither "</script" nor "<!--" may appear in a script element.
  for (const char c : PageData(result).whole().dump()) {
    c == '<' ? safe += "\\u003c" : safe += c;
  }
  return safe;
}

}  // namespace opdiff::reports
