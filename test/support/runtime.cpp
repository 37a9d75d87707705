#include "test/support/runtime.h"

#include <algorithm>
#include <cmath>

#include "io/tensors/npz.h"

namespace opdiff::test {
namespace {

constexpr size_t dense_terms = 16;
constexpr size_t dense_columns = 8;

Array dense_weights() { return noise({16, 8}, -0.5, 0.5, 100); }
Array dense_bias() { return noise({8}, 0.25, 0.5, 101); }

}  // namespace

Model Runtime::model(const std::string& activation) {
  Model model;
  model.input("x", {"4", "8", "16"}).constant("w", dense_weights()).constant("b", dense_bias());
  model.op("dense", "MatMul", {"x", "w"}).op("biased", "Add", {"dense", "b"});
  return model.op("act", activation, {"biased"}).op("y", "Mul", {"act", "act"}).output("y");
}

NamedArrays Runtime::inputs() const { return {{"x", noise({4, 8, 16}, -1, 1, seed)}}; }

NamedArrays Runtime::dump(const Words& left_out) const {
  const Floats x = inputs()[0].array.values<float>();
  const Floats w = dense_weights().values<float>();
  const Floats b = dense_bias().values<float>();
  Floats values(x.size() / dense_terms * dense_columns);
  NamedArrays tensors;
  const auto op = [&](const std::string& name, const std::function<float(size_t)>& element) {
    for (size_t at = 0; at < values.size(); ++at) values[at] = element(at);
    if (name == faulty_op) fault(values);
    if (std::ranges::count(left_out, name) == 0)
      tensors.push_back({name, make_array({4, 8, 8}, values)});
  };
  op("dense", [&](size_t at) {
    float sum = 0;
    for (size_t k = 0; k < dense_terms; ++k) {
      sum = partial_sum(sum + operand(x[at / dense_columns * dense_terms + k]) *
                                  operand(w[k * dense_columns + at % dense_columns]));
    }
    return sum;
  });
  op("biased", [&](size_t at) { return values[at] + b[at % dense_columns]; });
  op("act", [&](size_t at) { return std::tanh(values[at]); });
  op("y", [&](size_t at) { return values[at] * values[at]; });
  return tensors;
}

Runtime with_fault(const std::string& op, std::function<void(Floats&)> fault) {
  return {.faulty_op = op, .fault = std::move(fault)};
}

RecordedCase::RecordedCase(const Runtime& runtime, const Words& left_out)
    : model(scratch.write("model.onnx", Runtime::model().bytes())),
      inputs(npz("inputs.npz", runtime.inputs())),
      dump(npz("dump.npz", runtime.dump(left_out))) {}

Outcome RecordedCase::judge(const std::string& recording, const Words& flags) const {
  Words arguments{"run", model, "--inputs", inputs, "--recorded", recording};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  return with_json(arguments);
}

std::string RecordedCase::npz(const std::string& name, const NamedArrays& tensors) const {
  return scratch.write(name, io::format_npz(tensors));
}

}  // namespace opdiff::test
