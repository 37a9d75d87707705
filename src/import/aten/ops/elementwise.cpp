// Arithmetic, tests and choices, element by element.

#include <numbers>

#include "import/aten/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/math/bits.h"

namespace opdiff::aten {
namespace {

using namespace ops;

Row of_one(std::string_view ops, Unary op) {
  return {ops, "self",
          [op](const Arguments& in) {
            const Tensor x = in["self"];
            const bool is_step = op >= Unary::floor && op <= Unary::round_even;
            return is_step && !is_float(x.dtype()) ? x : unary(op, x);
          },
          InnerRounding::none};
}

// The foreach ops have other names for the second operand.
Tensor second(const Arguments& in) {
  for (const char* name : {"other", "scalar", "scalars", "exponent"}) {
    if (in.has(name)) return in[name];
  }
  throw OpError("its second operand is missing");
}

Row of_two(std::string_view ops, Tensor (*formula)(const Tensor&, const Tensor&)) {
  return {ops, "self other scalar scalars exponent",
          [formula](const Arguments& in) { return formula(in["self"], second(in)); }};
}

Tensor times(const Arguments& in, const Tensor& x, std::string_view factor) {
  return !in.has(factor) || (!in.is_tensor(factor) && in.number(factor) == 1) ? x : x * in[factor];
}

Tensor toward_zero(const Tensor& x) {
  return is_float(x.dtype()) ? select(x < 0, unary(Unary::ceil, x), unary(Unary::floor, x)) : x;
}

Tensor floored_quotient(const Tensor& a, const Tensor& b) {
  return is_float(a.dtype()) ? unary(Unary::floor, a / b) : divide(a - floored_remainder(a, b), b);
}

Results lower_div(const Arguments& in) {
  const std::string mode = in.text("rounding_mode");
  if (mode == "floor") return floored_quotient(in["self"], second(in));
  // A GPU multiplies by the reciprocal of a number.
  const Tensor quotient = divide(in["self"], second(in));
  if (mode == "trunc") return toward_zero(quotient);
  return in.is_bounding() ? quotient * scalar_like(quotient, 1) : quotient;
}

Results lower_pow(const Arguments& in) {
  const Tensor base = in["self"];
  // As a root, the power of -inf is NaN.
  if (!in.is_tensor("exponent") && std::abs(in.number("exponent")) == 0.5)
    return in.number("exponent") > 0 ? sqrt(base) : reciprocal(sqrt(base));
  // The library reads a single exponent, which a bound takes for a guess.
  const Tensor exponent = in["exponent"];
  const bool is_whole =
      !in.is_tensor("exponent") && (in.number("exponent") == 2 || in.number("exponent") == 3);
  return is_whole ? power(base, exponent) : binary(Binary::power, base, exponent);
}

// Kernels start from whichever end is nearer.
Results lower_lerp(const Arguments& in) {
  const Tensor start = in["self"];
  const Tensor end = in[in.has("end") ? "end" : "tensors1"];
  const Tensor weight = in[in.has("weight") ? "weight" : "weights"];
  const auto from_start = [&] { return start + weight * (end - start); };
  const auto from_end = [&] { return end - (end - start) * (-weight + 1); };
  if (!in.has("weight") || in.is_tensor("weight"))
    return select(abs(weight) < 0.5, from_start(), from_end());
  return std::abs(in.number("weight")) < 0.5 ? from_start() : from_end();
}

Row plus_term(std::string_view op, Binary how) {
  return {op, "self tensor1 tensor2 value scalars", [how](const Arguments& in) {
            const Tensor scaled = times(in, in["tensor1"], in.has("value") ? "value" : "scalars");
            return in["self"] + binary(how, scaled, in["tensor2"]);
          }};
}

Results lower_clamp(const Arguments& in) {
  Tensor x = in["self"];
  for (const char* low : {"min", "min_val"}) x = in.has(low) ? maximum(x, in[low]) : x;
  for (const char* high : {"max", "max_val"}) x = in.has(high) ? minimum(x, in[high]) : x;
  return x;
}

Row comparison(std::string_view op, Binary test, bool swaps, bool negates = false) {
  return {op, "self other", [=](const Arguments& in) {
            const Tensor a = in["self"];
            const Tensor b = in.compared("other", "self");
            const Tensor holds = swaps ? binary(test, b, a) : binary(test, a, b);
            return negates ? logical_not(holds) : holds;
          }};
}

Tensor truth(const Tensor& x) { return cast(x, DType::boolean); }

Row logical(std::string_view op, Tensor (*formula)(const Tensor&, const Tensor&)) {
  return {op, "self other", [formula](const Arguments& in) {
            return formula(truth(in.raw("self")), truth(in.raw("other")));
          }};
}

Tensor differ(const Tensor& a, const Tensor& b) { return logical_not(equal(a, b)); }

template <class Bits>
Row bitwise(std::string_view op, Tensor (*on_booleans)(const Tensor&, const Tensor&)) {
  return {op, "self other", [on_booleans](const Arguments& in) {
            if (in.result().type != DType::boolean)
              return combine_bits(in["self"], in["other"], Bits());
            return on_booleans(truth(in["self"]), truth(in["other"]));
          }};
}

// To a bound, whether a value with a radius equals itself is in doubt, and this is not.
Tensor is_number(const Tensor& x) {
  return is_float(x.dtype()) ? binary(Binary::less_equal, x, scalar_like(x, HUGE_VAL))
                             : equal(x, x);
}

Results lower_nan_to_num(const Arguments& in) {
  const Tensor x = in["self"];
  if (!is_float(x.dtype())) return x;
  const double largest = traits(format_of(in.result().type)).largest;
  Tensor y = select(is_number(x), x, in.constant(in.number("nan", 0)));
  y = select(is_infinite(x, false, true), in.constant(in.number("posinf", largest)), y);
  return select(is_infinite(x, true, false), in.constant(in.number("neginf", -largest)), y);
}

Row infinity_test(std::string_view op, bool negative, bool positive) {
  return {op, "self", [=](const Arguments& in) {
            const Tensor x = in["self"];
            return is_float(x.dtype()) ? is_infinite(x, negative, positive) : differ(x, x);
          }};
}

Rows arithmetic_rows() {
  using In = const Arguments&;
  constexpr std::string_view scaled = "self other scalar scalars alpha";
  return {{"add", scaled, [](In in) { return in["self"] + times(in, second(in), "alpha"); }},
          {"sub", scaled, [](In in) { return in["self"] - times(in, second(in), "alpha"); }},
          {"rsub", scaled, [](In in) { return second(in) - times(in, in["self"], "alpha"); }},
          {"div", "self other scalar scalars rounding_mode", lower_div},
          of_two("mul", operator*),
          of_two("floor_divide", floored_quotient),
          of_two("fmod", truncated_remainder),
          of_two("remainder", floored_remainder),
          of_two("maximum", maximum),
          of_two("minimum", minimum),
          {"pow", "self exponent", lower_pow},
          {"lerp", "self end tensors1 weight weights", lower_lerp},
          plus_term("addcmul", Binary::multiply),
          plus_term("addcdiv", Binary::divide),
          {"clamp clamp_min clamp_max hardtanh", "self min max min_val max_val", lower_clamp},
          {"reciprocal", "self", [](In in) { return reciprocal(in["self"]); }},
          {"rsqrt", "self", [](In in) { return reciprocal(sqrt(in["self"])); }},
          {"trunc", "self", [](In in) { return toward_zero(in["self"]); }},
          {"log2", "self", [](In in) { return log(in["self"]) / std::numbers::ln2; }},
          {"log10", "self", [](In in) { return log(in["self"]) / std::numbers::ln10; }},
          {"exp2", "self", [](In in) { return exp(in["self"] * std::numbers::ln2); }},
          {"nan_to_num", "self nan posinf neginf", lower_nan_to_num},
          // Unlike the primitive, it gives 0 for NaN.
          {"sign sgn", "self", [](In in) {
             const Tensor x = in["self"];
             return select(is_number(x), unary(Unary::sign, x), scalar_like(x, 0));
           }}};
}

Rows test_rows() {
  using In = const Arguments&;
  return {comparison("eq", Binary::equal, false),
          comparison("ne", Binary::equal, false, true),
          comparison("lt", Binary::less, false),
          comparison("le", Binary::less_equal, false),
          comparison("gt", Binary::less, true),
          comparison("ge", Binary::less_equal, true),
          logical("logical_and", minimum),
          logical("logical_or", maximum),
          logical("logical_xor", differ),
          bitwise<std::bit_and<>>("bitwise_and", minimum),
          bitwise<std::bit_or<>>("bitwise_or", maximum),
          bitwise<std::bit_xor<>>("bitwise_xor", differ),
          infinity_test("isinf", true, true),
          infinity_test("isposinf", false, true),
          infinity_test("isneginf", true, false),
          {"isnan", "self", [](In in) { return logical_not(is_number(in["self"])); }},
          {"logical_not", "self", [](In in) { return logical_not(in["self"]); }},
          {"bitwise_not", "self",
           [](In in) {
             return in.result().type == DType::boolean ? logical_not(in.raw("self"))
                                                       : -in["self"] + -1;
           }},
          {"where", "condition self other",
           [](In in) { return select(truth(in.raw("condition")), in["self"], in["other"]); },
           InnerRounding::none},
          {"masked_fill", "self mask value",
           [](In in) { return select(truth(in.raw("mask")), in["value"], in["self"]); },
           InnerRounding::none}};
}

}  // namespace

Rows elementwise_rows() {
  Rows rows = arithmetic_rows();
  std::ranges::move(test_rows(), std::back_inserter(rows));
  using enum Unary;
  for (const auto& [name, op] : std::initializer_list<std::pair<std::string_view, Unary>>{
           {"neg", negate},       {"abs", abs},     {"floor", floor}, {"ceil", ceil},
           {"round", round_even}, {"sqrt", sqrt},   {"exp", exp},     {"expm1", expm1},
           {"log", log},          {"log1p", log1p}, {"sin", sin},     {"cos", cos},
           {"tan", tan},          {"asin", asin},   {"acos", acos},   {"atan", atan},
           {"sinh", sinh},        {"cosh", cosh},   {"tanh", tanh},   {"asinh", asinh},
           {"acosh", acosh},      {"atanh", atanh}, {"erf", erf},     {"erfc", erfc},
           {"sigmoid", sigmoid}})
    rows.push_back(of_one(name, op));
  return rows;
}

}  // namespace opdiff::aten
