#pragma once

// From the tensors in the user's files to the graph's values.

#include <span>
#include <string>
#include <vector>

#include "graph/program.h"
#include "tensor/named_array.h"

namespace opdiff {

struct TensorFile {
  std::string path;
  std::string target;  // from NAME=FILE; may be an inner tensor
  NamedArrays tensors;
  bool is_capture = false;  // then each of its tensors was fed, even an inner one
};

struct MatchedInputs {
  Feeds feeds;
  std::vector<fact::GivenTensor> unmatched;
  std::vector<fact::Note> notes;
};

// "x" and "x:0" are one name. Throws InputError, which blames `flag`.
ValueId find_value(const Graph& graph, std::string_view name, std::string_view flag);

// By its name alone. A path that could be either of two tensors is neither.
std::optional<ValueId> find_named(const Graph& graph, const NamedArray& tensor);

// The tensor that NAME=FILE means. Throws InputError.
const Array& pick_target(const TensorFile& file);

// Those that unnamed tensors go to, in order.
ValueIds positional_inputs(const Graph& graph);

// The inputs that have no default, as `"x" [batch,16], "y" []`.
std::string describe_inputs(const Graph& graph);

// Throws InputError unless `shape` fits the declared one. `what` begins the message.
void require_shape(const Value& value, const Shape& shape, std::string_view what);

// Converts each tensor to its declared type. Unnamed tensors go by position. A named inner tensor
// of a TensorFlow graph cuts the graph, if `may_cut`.
MatchedInputs match_inputs(const Graph& graph, const ValueIds& outputs,
                           std::span<const TensorFile> files, bool may_cut);

// The input that a name like "words[2]" is an item of, or none.
ValueId sequence_of_item(const Graph& graph, const std::string& name);

}  // namespace opdiff
