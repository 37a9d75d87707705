#pragma once

#include <string>

#include "test/support/command.h"

namespace opdiff::test {

// Builds a TensorFlow GraphDef in its text form.
class TextGraph {
 public:
  // An attribute's value is written as in the file: "type: DT_FLOAT".
  using Attributes = std::map<std::string, std::string>;

  TextGraph& node(const std::string& name, const std::string& type, const Words& inputs,
                  const Attributes& attributes);
  // With T = DT_FLOAT.
  TextGraph& op(const std::string& name, const std::string& type, const Words& inputs,
                Attributes attributes = {});
  TextGraph& input(const std::string& name, const Shape& shape);
  // FP32, or else int32.
  TextGraph& constant(const std::string& name, const Array& value);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

Outcome run(const TextGraph& graph, const NamedArrays& inputs, Words flags = {});

}  // namespace opdiff::test
