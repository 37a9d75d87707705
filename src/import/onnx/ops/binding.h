#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/binder.h"
#include "import/onnx/types.h"

namespace opdiff::onnx {

class AttributeProto;
class GraphProto;
class NodeProto;
class TensorReader;

// What an op's row sees of its node. An attribute with no fallback is required, and the outputs
// have the first input's type.
class Binding : public Binder {
 public:
  Binding(const NodeProto& proto, int64_t opset, TensorReader& tensors, const Graph& graph,
          Node& node);

  int64_t opset() const { return opset_; }
  bool wants_output(size_t index) const;

  Element input_element(size_t index) const;
  Element output_element(size_t index) const { return output_elements_.at(index); }
  void yields(Element element, size_t output = 0);
  void yields(DType type, size_t output = 0) { yields(Element{type}, output); }

  void gives_exact_from(size_t output) { node_->first_exact_output = output; }
  void sums_over(Rows rows) { node_->rows = rows; }
  void quantises() { node_->quantises = true; }
  void has_form(QuantisedForm form);
  void keeps_these_exact(std::vector<size_t> inputs) { node_->exact_inputs = std::move(inputs); }
  // Reads the attribute that names the type of the op's inner steps.
  DType stash(std::string_view name = "stash_type");
  // The text must be a literal.
  void has_no_bound(std::string_view reason) { node_->unbounded = reason; }

  bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, std::optional<float> fallback = {});
  std::string text(std::string_view name, std::optional<std::string> fallback = {});
  // A list that is left out is empty.
  Ints integers(std::string_view name);
  std::vector<double> reals(std::string_view name);
  std::vector<std::string> texts(std::string_view name);
  Array tensor(std::string_view name);
  Element tensor_element(std::string_view name);
  const GraphProto& graph(std::string_view name);

  // The first option is the default.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> options) {
    const std::string given = text(name, std::string(options.begin()->first));
    for (const auto& [word, value] : options) {
      if (word == given) return value;
    }
    throw UnsupportedError("{}=\"{}\"", name, given);
  }

  // Many lists were attributes before some opset, and have been inputs since. The result gives
  // the list either way, or nothing if it was left out.
  using List = std::function<std::optional<Ints>(const Operands&)>;
  List list(std::string_view name, size_t input, int64_t input_since);

  // Throws UnsupportedError.
  void require_all_read() const;

 private:
  const AttributeProto* find(std::string_view name, int type, bool required);

  const NodeProto* proto_;
  int64_t opset_;
  TensorReader* tensors_;
  std::vector<Element> output_elements_;
};

}  // namespace opdiff::onnx
