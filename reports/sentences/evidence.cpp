#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/shape.h"
#include "core/text.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/phrases.h"

namespace opdiff {
namespace reports {
namespace {

std::string format_word(Format format) { return uppercase(name_of(format)); }

std::string lost_values(const fact::LostValues& x) {
  const std::string fate =
      x.fate == fact::LostValues::Fate::clamped
          ? "clamped to the range of FP16"
          : fmt::format("{} in {}",
                        words_for(x.fate, {"infinite", "0", "subnormal and coarse", "inf or NaN"}),
                        format_word(x.format));
  const bool is_result = x.role == fact::TensorRole::result;
  const std::string owner = fmt::format(
      "{} \"{}\"", x.role == fact::TensorRole::constant ? "constant" : "input", x.tensor);
  const char* start = x.fate == fact::LostValues::Fate::overflowed_inside
                          ? "an intermediate value overflows, and so "
                          : "";
  const int64_t size = element_count(x.shape);
  if (size == 1) {
    return fmt::format("{}{} is {}, which becomes {}", start, is_result ? "the result" : owner,
                       number(x.largest), fate);
  }
  return fmt::format(
      "{}{} {} {} {}; the largest is {} at {}", start,
      x.count == size ? fmt::format("all {}", size) : fmt::format("{} of {}", x.count, size),
      is_result ? "results" : "values of " + owner, x.count == 1 ? "becomes" : "become", fate,
      number(x.largest), to_string(x.largest_at));
}

std::string amplification_clause(const fact::Amplification& x) {
  if (x.is_culprit) {
    return x.subtracts ? ", since its terms nearly cancel"
                       : ", since it magnifies the error of its inputs";
  }
  const std::string op = op_phrase(x.op, {});
  if (x.factor > 0) {
    return fmt::format(", and {}{} magnifies that {} times",
                       x.subtracts ? "the subtraction in " : "", op, number(std::round(x.factor)));
  }
  return x.subtracts
             ? fmt::format(", and the subtraction in {} leaves some elements no correct digit", op)
             : fmt::format(", which flips results of {}", op);
}

std::string build_up_sentence(const fact::BuildUp& x) {
  const std::string before = number(x.before);
  const std::string after = number(x.after);
  std::string text = fmt::format(". No one op dominates: the drift builds up, and here {} {}",
                                 before == after ? "passes" : "goes from " + before + " to", after);
  if (!x.mostly_from) return text;
  return fmt::format("{}. But {} of it comes from the {} in {}", text, number(x.mostly_from->rise),
                     name_of(x.mostly_from->cause), op_phrase(x.mostly_from->op, {}));
}

std::string rounding_error(const fact::RoundingError& x) {
  std::string text = fmt::format("rounding to {}{} moves its result by {}", format_word(x.format),
                                 x.in_sums ? ", in its sums too," : "", number(x.drift));
  if (x.tipped) {
    text += fmt::format(
        ", which tips {} over a step. No one op dominates: the ops before that move its input by "
        "{}, and this one by {}",
        op_phrase(x.tipped->op, {}), number(x.tipped->drift_of_input),
        number(x.tipped->share_of_culprit));
  }
  if (x.amplification) text += amplification_clause(*x.amplification);
  if (x.build_up) text += build_up_sentence(*x.build_up);
  return text;
}

// "[:,3,0:2]"
std::string box_phrase(const fact::ErrorPlace& place, const Shape& shape) {
  std::vector<std::string> ranges;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t begin = place.box_begin[axis];
    const int64_t end = place.box_end[axis];
    ranges.push_back(end - begin == 1 ? std::to_string(begin) : fmt::format("{}:{}", begin, end));
    if (end - begin == shape[axis]) ranges.back() = ":";
  }
  return fmt::format("[{}]", fmt::join(ranges, ","));
}

std::string place_phrase(const fact::ErrorPlace& place, const Shape& shape) {
  using enum fact::ErrorPlace::Pattern;
  const char* share = place.has_gaps ? "nearly all" : "all";
  switch (place.pattern) {
    case everywhere: return "all over the tensor";
    case from_first: return fmt::format("{} from {} on", share, to_string(place.first));
    case from_product: return fmt::format("{} from product {} on", share, place.product);
    case box: return "all within " + box_phrase(place, shape);
    case borders: return "all at the borders of the last two axes";
    case scattered: break;
  }
  return "the first at " + to_string(place.first);
}

std::string element_phrase(const Element& x) {
  return fmt::format("{} it gives {:.7g} for {:.7g}", to_string(x.index), x.target, x.reference);
}

std::string outside_bound(const fact::OutsideBound& x) {
  std::string text =
      fmt::format("{} of {} {} outside the rounding-error bound", x.count,
                  counted(element_count(x.shape), "result"), x.count == 1 ? "is" : "are");
  if (x.count > 1) {
    text += ", " + place_phrase(x.place, x.shape);
    if (x.all_nan) return text + ". They are NaN, as if never written";
    if (x.all_zero) text += ". They are 0, as if never written";
  }
  text += fmt::format(". At {}, and the bound is {}", element_phrase(x.worst), number(x.radius));
  if (!x.fits) return text;
  if (x.fits->is_accumulator)
    return text +
           ". It fits a 16-bit accumulator, which was not asked for; --accumulate fp16 asks for "
           "one";
  // The two have the same digits, and a recording does not tell its device.
  const bool is_tf32 = x.fits->format == Format::tf32;
  return fmt::format("{}. It fits {} operands, which were not asked for{}", text,
                     format_word(x.fits->format),
                     is_tf32 ? ". Only a GPU has TF32, but FP16 operands would fit too" : "");
}

std::string permutation(const fact::Permutation& x) {
  const char* usual = "";
  if (x.order == Ints{0, 2, 3, 1}) usual = ": NHWC where the graph has NCHW";
  if (x.order == Ints{0, 3, 1, 2}) usual = ": NCHW where the graph has NHWC";
  return fmt::format("its values are right, but {} in the order {}{}",
                     x.is_assumed ? "were taken to have their axes" : "its axes are",
                     to_string(x.order), usual);
}

// A negative minimum, a zero or an infinity usually tells the story.
std::string operand_clause(const fact::OperandValues& operand) {
  const Statistics& x = operand.values;
  std::vector<std::string> parts;
  if (x.finite > 0)
    parts.push_back(fmt::format("values from {} to {}", number(x.min), number(x.max)));
  if (x.zero > 0) parts.push_back(counted(x.zero, "zero"));
  if (x.inf > 0) parts.push_back(fmt::format("{} inf", x.inf));
  if (x.nan > 0) parts.push_back(fmt::format("{} NaN", x.nan));
  return fmt::format("; \"{}\" holds {}", operand.name, listed(parts));
}

std::string nan_values(const fact::NanValues& x) {
  if (x.role == fact::TensorRole::constant) return "it holds NaN";
  const bool is_result = x.role == fact::TensorRole::result;
  std::string text =
      fmt::format("{}{} of {} {} NaN, the first at {}", is_result ? "even in FP64, " : "", x.count,
                  counted(element_count(x.shape), is_result ? "result" : "value"),
                  x.count == 1 ? "is" : "are", to_string(x.first));
  for (const fact::OperandValues& operand : x.operands) text += operand_clause(operand);
  if (x.infinity_from) {
    const Source& source = x.infinity_from->source;
    text += ". The infinity begins in " + op_phrase(*x.infinity_from, {});
    if (!source.file.empty()) text += fmt::format(", at {}:{}", source.file, source.line);
  }
  if (x.is_only_recorded)
    text += ". opdiff cannot compute this result, so that is all that it knows";
  return text;
}

std::string placed(const OpName& op) {
  return op_phrase(op, {}) + (op.source.empty() ? "" : " in " + origin(op.source));
}

std::string departure(const fact::Departure& x) {
  std::string text = "no tensor of the original has these values, even in FP64";
  if (x.nearest) {
    text = fmt::format("even in FP64 its result is {} from that of the original's {}",
                       number(x.distance), placed(*x.nearest));
  }
  return x.last_agreeing ? text + ". They still agree at " + placed(*x.last_agreeing) : text;
}

std::string wrong_gradient(const fact::WrongGradient& x) {
  if (!x.victim.empty()) {
    return fmt::format("it overwrites the gradient that it was handed, which {} still needs: at {}",
                       x.victim, element_phrase(x.worst));
  }
  return fmt::format(
      "its gradient for {} is not the derivative of its forward: {}at {}", x.operand,
      std::isfinite(x.drift) ? fmt::format("it is off by {}, the most ", number(x.drift)) : "",
      element_phrase(x.worst));
}

std::string conversion_fault(const fact::ConversionFault& x) {
  const OneOf wording{
      [](const fact::CoarseConstants&) -> std::string {
        return "it is the original's op, but the rounding of its constants in the file is too "
               "coarse";
      },
      [](const fact::ChangedConstant& constant) {
        return sentence(fact::ConstantChange(constant));
      },
      [](const fact::Departure& y) { return departure(y); },
      [](const fact::AddedOp&) -> std::string { return "the original has no such op"; },
      [](const fact::AlteredOp& op) {
        return "it differs from the original's: " + listed(sentences(op.changes), 3);
      }};
  std::string text = std::visit(wording, x.difference);
  if (!x.build_up) return text;
  return fmt::format("{}. No one op dominates: here the drift goes from {} to {}", text,
                     number(x.build_up->before), number(x.build_up->after));
}

std::string shapes_phrase(const std::vector<std::optional<Shape>>& shapes) {
  std::vector<std::string> words;
  for (const std::optional<Shape>& shape : shapes)
    words.push_back(shape ? to_string(*shape) : "list");
  return listed(words, 5);
}

struct EvidenceWording {
  std::string operator()(const fact::Text& x) const { return x.text; }
  std::string operator()(const fact::LostValues& x) const { return lost_values(x); }
  std::string operator()(const fact::RoundingError& x) const { return rounding_error(x); }
  std::string operator()(const fact::OutsideBound& x) const { return outside_bound(x); }
  std::string operator()(const fact::Permutation& x) const { return permutation(x); }
  std::string operator()(const fact::WrongGradient& x) const { return wrong_gradient(x); }
  std::string operator()(const fact::NanValues& x) const { return nan_values(x); }
  std::string operator()(const fact::ConversionFault& x) const { return conversion_fault(x); }
  std::string operator()(const fact::QuantisationLoss& x) const {
    return sentence(x.why) + (x.build_up ? build_up_sentence(*x.build_up) : "");
  }
  std::string operator()(const fact::SaturatedPairs& x) const {
    return fmt::format(
        "the runtime saturates each sum of two UINT8 by INT8 products at 16 bits, as x86 CPUs "
        "without VNNI do, from {} on. Its result is {} from the exact one, and {} from one "
        "computed that way",
        x.op.name, number(x.drift), number(x.drift_if_paired));
  }
  std::string operator()(fact::NarrowSteps x) const {
    return fmt::format(
        "its kernel, or its stash_type or softmax_precision, makes its inner steps FP16, and they "
        "{}",
        name_of(x.cause));
  }

  std::string operator()(fact::SquaresOverflow) const {
    return "the squares of its inputs overflow FP32 inside the op";
  }
  std::string operator()(const fact::OpFailure& x) const {
    return fmt::format("{} fails on the target alone: {}", failed_op_phrase(x), x.error);
  }
  std::string operator()(fact::PathSplit x) const {
    return words_for(x, {"the sides part ways here", "the target takes the other branch",
                         "the target leaves the loop before the reference does",
                         "the target stays in the loop after the reference has left"});
  }
  std::string operator()(const fact::DriftedShape& x) const {
    return fmt::format("its result has shape {}, and the reference's has {}", to_string(x.target),
                       to_string(x.reference));
  }
  std::string operator()(const fact::WrongShape& x) const {
    return fmt::format("its result should have shape {}, but has {}", to_string(x.expected),
                       to_string(x.got));
  }
  std::string operator()(fact::BeyondEmulation x) const {
    return fmt::format(
        "its result is {} from the exact one, and the emulation of the same ops only {}",
        number(x.drift), number(x.emulated_drift));
  }
  std::string operator()(fact::EmulationOverflows) const {
    return "it holds inf or NaN, as the emulation of the same ops does";
  }
  std::string operator()(fact::Unexplained x) const {
    return std::isinf(x.drift) ? "its result holds inf or NaN"
                               : "its result has drifted by " + number(x.drift);
  }
};

struct WarningWording {
  std::string operator()(const fact::Evidence& x) const { return sentence(x); }
  std::string operator()(fact::UnaskedTf32 x) const {
    return fmt::format(
        "its operands seem to be cut to FP16's digits, unasked, as TF32 does on a GPU: it is {} "
        "from the exact result, and {} from that of such operands",
        number(x.drift), number(x.drift_from_tf32));
  }
  std::string operator()(const fact::LoneError& x) const {
    return fmt::format("at {}, an error {} times any other against its bound",
                       element_phrase(x.worst), number(std::round(x.factor)));
  }
  std::string operator()(const fact::UnusualError& x) const {
    return fmt::format("at {}, which is {} times what the rounding of {} terms usually adds up to",
                       element_phrase(x.worst), number(x.factor), x.terms);
  }
};

std::string changed_repeat(const fact::ChangedRepeat& x) {
  if (x.shape != x.first_shape) {
    return fmt::format("in run {}, the shape is {}, not {}", x.run, to_string(x.shape),
                       to_string(x.first_shape));
  }
  return fmt::format("in run {}, {} of {} changed, by up to {}", x.run, x.count,
                     counted(element_count(x.shape), "result"), number(x.largest_change));
}

std::string wrong_elements(const fact::Wrong& x) {
  using enum fact::Wrong::If;
  switch (x.condition) {
    case different: return "differ";
    case nan: return "are NaN on the reference";
    case not_finite: return "are inf or NaN, unlike the reference's";
    case outside_bound: return "are outside the rounding-error bound";
    default:
      return fmt::format("are off by more than {}% of their size{}", number(100 * x.tolerance),
                         x.condition == off ? "" : ", or of the typical size if that is more");
  }
}

}  // namespace

std::string failed_op_phrase(const fact::OpFailure& failure) {
  std::string text = fmt::format("node \"{}\" ({})", failure.op.name, failure.op.type);
  std::vector<std::string> shapes;
  for (const Shape& shape : failure.inputs) shapes.push_back(to_string(shape));
  if (!shapes.empty()) text += " on " + listed(shapes);
  if (failure.iterations.empty()) return text;
  return fmt::format("{} in iteration {}", text, to_string(failure.iterations));
}

}  // namespace reports

std::string sentence(const fact::Evidence& x) { return std::visit(reports::EvidenceWording(), x); }

std::string sentence(const fact::Warning& x) { return std::visit(reports::WarningWording(), x); }

std::string sentence(const fact::Signature& x) {
  const auto shapes = [](const fact::OpShapes& op) {
    return reports::shapes_phrase(op.inputs) + " -> " + reports::shapes_phrase(op.results);
  };
  return std::visit(reports::OneOf{shapes}, x);
}

std::string sentence(const fact::Variation& x) {
  const auto repeat = [](const fact::ChangedRepeat& y) { return reports::changed_repeat(y); };
  return std::visit(reports::OneOf{repeat}, x);
}

std::string sentence(const fact::WrongElements& x) {
  return std::visit(reports::OneOf{[](fact::Wrong y) { return reports::wrong_elements(y); }}, x);
}

std::string sentence(const fact::CheckDetail& x) {
  const reports::OneOf wording{
      [](const fact::WrongProducts& y) {
        return fmt::format("{} of {} results are wrong, from {} {} on: {} for {}", y.count, y.size,
                           y.is_batched ? "product" : "row", y.first, y.got, y.expected);
      },
      [](fact::LosesDigits) -> std::string {
        return "FP32 products lose digits, as they do in TF32";
      }};
  return std::visit(wording, x);
}

}  // namespace opdiff
