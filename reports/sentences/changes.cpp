#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/shape.h"
#include "core/text.h"
#include "reports/sentences/facts.h"

namespace opdiff {
namespace {

std::string operand_phrase(const fact::Operand& x) {
  if (x.kind == fact::Operand::Kind::absent) return "nothing";
  if (x.kind == fact::Operand::Kind::constant) return "constant " + x.name;
  return x.output == 0 ? x.name : fmt::format("{}:{}", x.name, x.output);
}

std::string data_phrase(const fact::ChangedData& x) {
  if (x.shape != x.was_shape)
    return fmt::format("has shape {}, was {}", to_string(x.shape), to_string(x.was_shape));
  if (!x.now.empty())
    return fmt::format("is [{:.7g}], was [{:.7g}]", fmt::join(x.now, ","), fmt::join(x.was, ","));
  return fmt::format("differs in {} of {} values, by up to {}", x.count, element_count(x.shape),
                     number(x.largest_change));
}

std::string constant_phrase(const fact::ChangedConstant& x) {
  if (x.shape != x.original_shape) {
    return fmt::format("has shape {}, and the original's {}", to_string(x.shape),
                       to_string(x.original_shape));
  }
  std::string figures =
      fmt::format("is {:.5g}, and the original's {:.5g}", x.worst.target, x.worst.reference);
  if (element_count(x.shape) == 1) return figures;
  return fmt::format("has changed in {} of {} values; at {} it {}", x.count, element_count(x.shape),
                     to_string(x.worst.index), figures);
}

}  // namespace

std::string sentence(const fact::OpChange& x) {
  const reports::OneOf wording{[](const fact::ChangedType& y) { return "its type was " + y.was; },
                               [](const fact::ChangedAttribute& y) {
                                 return fmt::format("{} is {}, was {}", y.name,
                                                    y.now.value_or("not set"),
                                                    y.was.value_or("not set"));
                               },
                               [](const fact::ChangedInput& y) {
                                 return fmt::format("input {} is {}, was {}", y.index,
                                                    operand_phrase(y.now), operand_phrase(y.was));
                               },
                               [](const fact::ChangedData& y) {
                                 return fmt::format("constant {} {}", y.constant, data_phrase(y));
                               }};
  return std::visit(wording, x);
}

std::string sentence(const fact::ConstantChange& x) {
  const auto constant = [](const fact::ChangedConstant& y) {
    return fmt::format("constant \"{}\" {}", y.name, constant_phrase(y));
  };
  return std::visit(reports::OneOf{constant}, x);
}

std::string sentence(const fact::TensorChange& x) {
  const reports::OneOf wording{
      [](const fact::ChangedShape& y) {
        return fmt::format("its shape went from {} to {}", y.was, y.now);
      },
      [](fact::ChangedDigest) -> std::string {
        return "its values differ; with --trace-tensors, both traces would show where";
      },
      [](const fact::ChangedValues& y) {
        return fmt::format("drift {}: {} of {} {}, the most at {}, from {:.9g} to {:.9g}",
                           number(y.drift), y.count, counted(y.size, "value"),
                           y.count == 1 ? "differs" : "differ", to_string(y.worst.index),
                           y.worst.reference, y.worst.target);
      }};
  return std::visit(wording, x);
}

}  // namespace opdiff
