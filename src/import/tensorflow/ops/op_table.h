#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "core/text.h"
#include "import/tensorflow/ops/binding.h"

namespace opdiff::tf {

using Bind = std::function<Lowering(Binding&)>;

// Each text is a list of words.
struct OpRow {
  // Not an aggregate with defaults, in which clang's analyzer loses track of `bind`.
  OpRow(std::string_view types, Role role, Bind bind, std::string_view type_attributes = "T",
        std::string_view outputs = {})
      : types(types),
        role(role),
        bind(std::move(bind)),
        type_attributes(type_attributes),
        outputs(outputs) {}

  std::string_view types;  // all that have this meaning
  Role role;
  Bind bind;
  std::string_view type_attributes;  // those that have no default
  std::string_view outputs;          // their names, if there are several
};
using OpRows = std::vector<OpRow>;

// For an op with no attributes.
inline Bind plain(Lowering lowering) {
  return [lowering = std::move(lowering)](Binding&) { return lowering; };
}

// For an op whose result has a type of its own, unless an attribute gives another.
inline Bind yielding(DType type, Lowering lowering, std::string_view attribute = {}) {
  return [=, lowering = std::move(lowering)](Binding& node) {
    for (size_t output = 0; output < node.output_count(); ++output) {
      node.yields(node.type(attribute, type), output);
    }
    return lowering;
  };
}

// Each family has a file of its own.
OpRows activation_ops();
OpRows control_ops();
OpRows elementwise_ops();
OpRows image_ops();
OpRows indexing_ops();
OpRows layout_ops();
OpRows list_ops();
OpRows normalization_ops();
OpRows random_ops();
OpRows reduction_ops();
OpRows shape_ops();
OpRows signal_ops();
OpRows update_ops();
OpRows window_ops();

OpKind kind_of(std::string_view type);

// Null if opdiff lacks it.
const OpRow* find_op(std::string_view type);

// Sorted, with the ops that the importer handles itself.
std::vector<std::string_view> supported_ops();

// Whether it is one of the few that may touch a complex tensor.
bool takes_complex(std::string_view type);

// Whether it changes the variables that are its first inputs, be it supported or not.
bool writes_variables(std::string_view type);

// An op that saves, restores, initialises, updates, checks or logs. It is no output by itself.
bool is_housekeeping(std::string_view type);

// Which input of an optimiser's op is the gradient.
std::optional<size_t> gradient_input(std::string_view type);

}  // namespace opdiff::tf
