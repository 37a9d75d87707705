#pragma once

// The arguments of one call of an ATen op, under the names of its schema.

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "graph/lowering.h"

namespace opdiff::aten {

// One of the node's inputs.
struct Operand {
  size_t index;
  DType type;
  bool is_transposed = false;  // the op reads it with its last two axes swapped
};

// None is a hole in a list of indices.
using Item = std::variant<std::monostate, Operand, int64_t, double, std::string>;

struct ResultType {
  DType type;
  Shape shape;
};

// A single value is a list of one. An argument that is None is missing.
struct Call {
  std::map<std::string, std::vector<Item>, std::less<>> arguments;
  std::vector<std::optional<ResultType>> results;  // none for one that was not asked for
  bool reads_floats = false;
  Format narrowest = Format::fp64;  // of its operands and results
};

class Arguments {
 public:
  Arguments(const Call& call, const Operands& operands) : call_(&call), operands_(&operands) {}

  bool has(std::string_view name) const;
  bool is_tensor(std::string_view name) const;

  // A tensor or a number, in the type that PyTorch promotes the call's operands to.
  Tensor operator[](std::string_view name) const { return promoted(first(name)); }
  // Absent if it is None.
  Tensor optional(std::string_view name) const { return has(name) ? (*this)[name] : Tensor(); }
  Tensors list(std::string_view name) const;
  // A tensor in its own type: an index, a mask, or values that are only moved.
  Tensor raw(std::string_view name) const { return unpromoted(first(name)); }
  Tensors raw_list(std::string_view name) const;
  // As a comparison sees it: a number is first rounded to the type of the tensor `beside`.
  Tensor compared(std::string_view name, std::string_view beside) const;
  DType declared_type(std::string_view name) const;

  // In the promoted type. A bound allows for a kernel that rounds it.
  Tensor constant(double value) const;
  Tensor zeros(const Shape& shape) const;

  double number(std::string_view name) const { return number_in(first(name)); }
  double number(std::string_view name, double otherwise) const;
  int64_t integer(std::string_view name) const;
  bool flag(std::string_view name) const { return has(name) && number(name) != 0; }
  Ints integers(std::string_view name) const;
  // One for each of `count` axes, where a single one stands for all.
  Ints per_axis(std::string_view name, size_t count) const;
  // Empty if it is None.
  std::string text(std::string_view name) const;

  bool wants(size_t result) const;
  const ResultType& result(size_t index = 0) const;

  Backend& backend() const { return (*operands_)[0].backend(); }
  bool is_bounding() const;

 private:
  const std::vector<Item>& items(std::string_view name) const;
  const Item& first(std::string_view name) const;
  double number_in(const Item& item) const;
  DType promoted_type() const;
  Tensor unpromoted(const Item& item) const;
  Tensor promoted(const Item& item) const;

  const Call* call_;
  const Operands* operands_;
};

}  // namespace opdiff::aten
