#include "import/aten/arguments.h"

#include <algorithm>

#include "ops/layers/linear.h"
#include "tensor/bounding.h"
#include "tensor/primitives.h"

namespace opdiff::aten {

bool Arguments::has(std::string_view name) const {
  const auto found = call_->arguments.find(name);
  return found != call_->arguments.end() && !found->second.empty();
}

bool Arguments::is_tensor(std::string_view name) const {
  return has(name) && std::holds_alternative<Operand>(first(name));
}

const std::vector<Item>& Arguments::items(std::string_view name) const {
  static const std::vector<Item> none;
  const auto found = call_->arguments.find(name);
  return found == call_->arguments.end() ? none : found->second;
}

const Item& Arguments::first(std::string_view name) const {
  if (!has(name)) throw OpError("its argument \"{}\" is missing", name);
  return items(name).front();
}

DType Arguments::declared_type(std::string_view name) const {
  return is_tensor(name) ? std::get<Operand>(first(name)).type : DType::f64;
}

DType Arguments::promoted_type() const {
  const auto is_of_floats = [](const std::optional<ResultType>& x) {
    return x && is_float(x->type);
  };
  if (!call_->reads_floats && std::ranges::none_of(call_->results, is_of_floats)) return DType::i64;
  const bool has_doubles = std::ranges::any_of(
      operands_->all(), [](const Tensor& x) { return x.dtype() == DType::f64; });
  return has_doubles ? DType::f64 : backend().real();
}

bool Arguments::is_bounding() const {
  return dynamic_cast<BoundingBackend*>(&backend()) != nullptr;
}

Tensor Arguments::constant(double value) const {
  const DType type = promoted_type();
  if (auto* bounds = dynamic_cast<BoundingBackend*>(&backend()); bounds && is_float(type)) {
    // A number beyond the format's range stays in FP32, or PyTorch refuses it.
    const double rounded = Rounder<double>({bounds->format_of_steps(), false})(value);
    if (std::isfinite(value) && rounded != value) {
      return bounds->with_radii(make_array<double>({}, {value}),
                                make_array<double>({}, {std::abs(rounded - value)}));
    }
  }
  return full(backend(), type, {}, value);
}

Tensor Arguments::zeros(const Shape& shape) const {
  return full(backend(), promoted_type(), shape, 0);
}

Tensor Arguments::unpromoted(const Item& item) const {
  if (std::holds_alternative<std::monostate>(item)) return {};
  const auto* operand = std::get_if<Operand>(&item);
  if (operand == nullptr) throw OpError("it has a number in place of a tensor");
  const Tensor& x = (*operands_)[operand->index];
  return operand->is_transposed ? ops::transposed(x) : x;
}

Tensor Arguments::promoted(const Item& item) const {
  const DType type = promoted_type();
  if (const auto* whole = std::get_if<int64_t>(&item); whole && !is_float(type))
    return index_tensor(backend(), {}, {*whole});
  const auto* operand = std::get_if<Operand>(&item);
  if (operand == nullptr) return constant(number_in(item));
  Tensor x = cast(unpromoted(item), type);
  // A kernel may first convert an operand that is wider than the others, or than its result. This
  // product gives it the radius of that rounding.
  if (is_float(operand->type) && format_of(operand->type) > call_->narrowest && is_bounding())
    return binary(Binary::multiply, x, scalar_like(x, 1));
  return x;
}

Tensors Arguments::list(std::string_view name) const {
  Tensors tensors;
  for (const Item& item : items(name)) tensors.push_back(promoted(item));
  return tensors;
}

Tensors Arguments::raw_list(std::string_view name) const {
  Tensors tensors;
  for (const Item& item : items(name)) tensors.push_back(unpromoted(item));
  return tensors;
}

Tensor Arguments::compared(std::string_view name, std::string_view beside) const {
  if (is_tensor(name) || is_bounding() || !is_float(declared_type(beside))) return (*this)[name];
  return constant(Rounder<double>({format_of(declared_type(beside))})(number(name)));
}

double Arguments::number_in(const Item& item) const {
  if (const auto* real = std::get_if<double>(&item)) return *real;
  if (const auto* whole = std::get_if<int64_t>(&item)) return static_cast<double>(*whole);
  if (const auto* operand = std::get_if<Operand>(&item))
    return operands_->scalar<double>(operand->index);
  throw OpError("one of its arguments should be a number");
}

double Arguments::number(std::string_view name, double otherwise) const {
  return has(name) ? number(name) : otherwise;
}

int64_t Arguments::integer(std::string_view name) const {
  const auto* whole = std::get_if<int64_t>(&first(name));
  return whole != nullptr ? *whole : convert<int64_t>(number(name));
}

Ints Arguments::integers(std::string_view name) const {
  Ints values;
  for (const Item& item : items(name)) values.push_back(convert<int64_t>(number_in(item)));
  return values;
}

Ints Arguments::per_axis(std::string_view name, size_t count) const {
  const Ints values = integers(name);
  return values.size() == 1 ? Ints(count, values[0]) : values;
}

std::string Arguments::text(std::string_view name) const {
  const auto* word = has(name) ? std::get_if<std::string>(&first(name)) : nullptr;
  return word != nullptr ? *word : "";
}

bool Arguments::wants(size_t result) const {
  return result < call_->results.size() && call_->results[result];
}

const ResultType& Arguments::result(size_t index) const {
  if (index < call_->results.size()) {
    if (const std::optional<ResultType>& declared = call_->results[index]) return *declared;
  }
  throw OpError("it has no output {}", index);
}

}  // namespace opdiff::aten
