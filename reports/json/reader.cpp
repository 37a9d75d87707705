#include "reports/json/reader.h"

#include "number/recipe.h"
#include "reports/json/baseline.h"
#include "reports/json/field.h"
#include "reports/json/json.h"
#include "reports/sentences/commands.h"

namespace opdiff::reports {
namespace {

std::vector<std::string> read_texts(const Field& x) { return x.each(&Field::text); }
// A saved report has sentences where the run had facts.
template <class Fact>
Fact read_fact(const Field& x) {
  return fact::Text{x.text()};
}

template <class Fact>
std::optional<Fact> read_any_fact(const Field& x) {
  return x.maybe(read_fact<Fact>);
}

fact::Warning read_warning(const Field& x) { return read_fact<fact::Evidence>(x); }

fact::Omission read_omission(const Field& x) {
  if (x.text() == "unsupported") return {fact::Omission::Reason::unsupported};
  return {fact::Omission::Reason::stated, x.text()};
}

int64_t read_count(const Field& x) { return x.whole(); }
Ints read_counts(const Field& x) { return x.each(read_count); }
Format read_format(const Field& x) { return x.one_of(Format::fp64); }
Cause read_cause(const Field& x) { return x.one_of(Cause::clipping); }
Verdict read_verdict(const Field& x) { return x.one_of(Verdict::incomplete); }

OpName read_name(const Field& x, const char* key) {
  const Field source = x["source"];
  return {x[key].text(),
          x["type"].text(),
          {source["module"].text_or_empty(), source["file"].text_or_empty(),
           source["line"].maybe(read_count).value_or(0)}};
}

OpName read_op_name(const Field& x) { return read_name(x, "op"); }

TensorReport read_tensor(const Field& x) {
  TensorReport tensor{x["name"].text(), read_counts(x["shape"])};
  const auto read_statistics = [&](const Field& side) {
    Statistics all{0,
                   side["nan"].whole(),
                   side["inf"].whole(),
                   side["zero"].whole(),
                   side["min"].real(),
                   side["max"].real(),
                   side["mean"].real()};
    if (side["finite"]) {
      all.finite = side["finite"].whole();
    } else if (!std::isnan(all.min)) {
      // The first release did not write it. In a loop this is too few, but never none.
      all.finite = std::max<int64_t>(element_count(tensor.shape) - all.nan - all.inf, 1);
    }
    return all;
  };
  tensor.reference = x["reference"].maybe(read_statistics);
  tensor.target = x["target"].maybe(read_statistics);
  tensor.is_hole = !x["drift"] || !x["recorded"].flag(true);
  if (x["drift"]) tensor.drift = x["drift"].real();
  return tensor;
}

Exponents read_exponents(const Field& x) {
  const int64_t least = x["least"].whole(-1074, 1023);
  Ints counts = read_counts(x["counts"]);
  if (least + std::ssize(counts) > 1024) x["counts"].refuse("within the exponents of FP64");
  return {least, std::move(counts), x["zero"].whole(), x["inf"].whole(), x["nan"].whole()};
}

std::string read_digits(const Field& x) {
  std::string digits = x.text();
  if (digits.find_first_not_of("0123456789") != std::string::npos) x.refuse("digits");
  return digits;
}

Closeup read_closeup(const Field& x) {
  const auto read_element = [](const Field& element) {
    return Element{read_counts(element["index"]), element["reference"].real(),
                   element["target"].real()};
  };
  return {x["tensor"].text(),
          x["is_input"].flag(false),
          read_counts(x["shape"]),
          read_counts(x["iterations"]),
          x["format"].maybe(read_format),
          read_exponents(x["exponents"]["reference"]),
          read_exponents(x["exponents"]["target"]),
          read_any_fact<fact::WrongElements>(x["rule"]),
          x["wrong"].whole(),
          x["map"].each(read_digits),
          x["axes"].each(read_digits),
          x["worst"].each(read_element)};
}

OpReport read_op(const Field& x) {
  return {read_name(x, "name"),
          x["precision"].maybe(read_format),
          x["outputs"].each(read_tensor),
          x["error_over_bound"].maybe(&Field::real),
          read_any_fact<fact::Variation>(x["varies"]),
          x["warning"].maybe(read_warning),
          read_texts(x["inputs"]),
          x["headroom"].maybe(&Field::real)};
}

Culprit read_culprit(const Field& x, const std::vector<OpReport>& ops) {
  Culprit culprit{.op = read_op_name(x),
                  .cause = read_cause(x["cause"]),
                  .iterations = read_counts(x["iterations"]),
                  .evidence = read_fact<fact::Evidence>(x["summary"]),
                  .signature = read_any_fact<fact::Signature>(x["signature"]),
                  .tensor = x["tensor"].maybe(read_tensor),
                  .amplifier = x["magnifier"].maybe(read_op_name),
                  .input_drift = x["input_drift"].maybe(&Field::real),
                  .span = read_texts(x["span"]),
                  .dominates = x["dominates"].flag(true),
                  .drift_before = x["drift_before"].maybe(&Field::real).value_or(0),
                  .drift_after = x["drift_after"].maybe(&Field::real).value_or(0),
                  .path = read_texts(x["path"]),
                  .closeups = x["closeups"].each(read_closeup)};
  if (const Field listing = x["listing"])
    culprit.listing = {listing["first_line"].whole(), read_texts(listing["lines"])};
  if (x["place"]) {
    culprit.place = x["place"].whole(0, std::ssize(ops));
    return culprit;
  }
  // The first release wrote neither its place nor its tensor.
  const auto op =
      std::ranges::find_if(ops, [&](const OpReport& y) { return y.op.name == culprit.op.name; });
  if (op == ops.end()) return culprit;
  culprit.place = op - ops.begin() + 1;
  if (!op->outputs.empty())
    culprit.tensor = std::ranges::max(op->outputs, {}, &TensorReport::drift);
  return culprit;
}

Cure read_cure(const Field& x) {
  const std::vector<std::string> flags = read_texts(x["flags"]);
  return {read_fact<fact::Advice>(x["advice"]),
          flags.empty() ? std::nullopt : std::optional(change_in(flags)),
          x["drift"].maybe(&Field::real).value_or(0), read_texts(x["command"])};
}

LogitsReport read_logits(const Field& x) {
  const Field worst = x["worst_position"];
  const int64_t positions = x["positions"].whole(0, int64_t{1} << 50);
  return {positions,
          x["changed"].whole(0, positions),
          x["kl"].real(),
          {read_counts(worst["index"]), worst["kl"].real(), worst["reference"].whole(),
           worst["target"].maybe(read_count).value_or(-1)},
          {x["min_top1"].maybe(&Field::real), x["max_kl"].maybe(&Field::real)}};
}

OutputReport read_output(const Field& x) {
  OutputReport output{read_tensor(x),
                      x["tolerance"].real(),
                      x["stand_in"].flag(false),
                      {},
                      x["gradient"].flag(false)};
  if (x["part"]) output.part = {x["part"]["tensor"].text(), x["part"]["size"].whole()};
  if (x["top1"]) output.logits = read_logits(x);
  if (x["exemption"]) output.exemptions = {read_fact<fact::Exemption>(x["exemption"])};
  return output;
}

LossScale read_loss_scale(const Field& x) {
  const auto read_gradient = [](const Field& y) {
    return VanishingGradient{y["name"].text(), y["share"].real()};
  };
  LossScale scale{x["applied"].real(), x["in_graph"].real(), x["searched"].flag(false),
                  std::nullopt, x["vanishing"].each(read_gradient)};
  if (x["min"]) scale.window = {x["min"].real(), x["max"].real()};
  return scale;
}

DeviceInfo read_gpu(const Field& x) {
  DeviceInfo gpu{static_cast<int>(x["index"].whole(0, INT32_MAX)),
                 x["name"].text(),
                 x["capability"].text(),
                 x["memory"].whole(),
                 x["driver"].text(),
                 x["runtime"].text(),
                 x["cublas"].text(),
                 x["math_mode"].text()};
  for (const std::string& name : x["environment"].keys())
    gpu.environment[name] = x["environment"][name.c_str()].text();
  return gpu;
}

TargetReport read_target(const Field& x) {
  const std::string precision = x["precision"].text();
  const bool has_recipe = find_recipe(precision) != nullptr;
  const bool as_declared = precision == "graph" || has_recipe;
  return {x["kind"].one_of(TargetKind::recorded),
          x["gpu"].maybe(read_gpu),
          x["recording"].text_or_empty(),
          x["live"].flag(false),
          x["gpu_model"].text_or_empty(),
          x["why_no_gpu"].text_or_empty(),
          as_declared ? std::nullopt : x["precision"].maybe(read_format),
          x["policy"] ? x["policy"].one_of(PolicyKind::torch_amp) : PolicyKind::all,
          read_format(x["narrowest"]),
          read_format(x["accumulate"]),
          x["repeat"].maybe(read_count).value_or(1),
          has_recipe ? precision : "",
          read_texts(x["recipe"]),
          x["calibration_samples"].maybe(read_count).value_or(0),
          x["quantised"].flag(false),
          x["kernels"].maybe([](const Field& y) { return y.one_of(Kernels::pytorch_cuda); })};
}

SampleReport read_sample(const Field& x) {
  return {x["name"].text(),
          read_verdict(x["verdict"]),
          x["drift"].real(),
          x["culprit"].maybe(read_op_name),
          x["headroom"].maybe(&Field::real),
          x["top1"].maybe(&Field::real),
          x["kl"].maybe(&Field::real)};
}

Conversion read_conversion(const Field& x) {
  return {x["original"].text(), x["paired"].whole(),
          x["constants"].each(read_fact<fact::ConstantChange>)};
}

FixReport read_fix(const Field& x) {
  return {read_texts(x["files"]),
          read_format(x["precision"]),
          x["headroom"].real(),
          x["drift_before"].real(),
          x["drift_after"].real(),
          x["float_ops"].whole(),
          x["low_ops"].whole(),
          x["low_share"].real(),
          x["trials"].whole(),
          x["exhaustive"].flag(true),
          x["kept"].each([](const Field& y) {
            return KeptOp{read_op_name(y), read_fact<fact::KeepReason>(y["reason"])};
          }),
          x["lists"].each(
              [](const Field& y) { return fact::ToolList{y["tool"].text(), y["text"].text()}; }),
          x["better"].each(read_fact<fact::BetterCure>),
          x["needed"].flag(true),
          x["recipe"].text_or_empty()};
}

QuantisationReport read_quantisation(const Field& x, const Field& sensitivity) {
  const auto read_entry = [](const Field& y) {
    return Sensitivity{read_op_name(y),
                       y["drift"].real(),
                       y["measured"].flag(true),
                       y["weights_sqnr"].maybe(&Field::real),
                       y["activations_sqnr"].maybe(&Field::real),
                       y["share"].real(),
                       y["cause"].one_of(LossKind::sums),
                       read_fact<fact::QuantisationCause>(y["summary"])};
  };
  const auto read_point = [](const Field& y) {
    const double drift = y["drift"].real();
    if (!(drift >= 0)) y["drift"].refuse("0 or more");
    return TradePoint{y["excluded"].whole(), y["share"].real(), drift};
  };
  const auto read_trial = [](const Field& y) {
    return TriedCure{y["kind"].one_of(TriedCure::Kind::exclusion), read_texts(y["flags"]),
                     y["drift"].real(), y["works"].flag(false)};
  };
  return {x["ops"].whole(),
          x["samples"].whole(),
          x["trials"].whole(),
          x["tolerance"].real(),
          x["explains_drift"].flag(true),
          sensitivity.each(read_entry),
          x["trade"].each(read_point),
          x["cures"].each(read_trial),
          x["excluded"].each(read_op_name)};
}

ReproducerReport read_reproducer(const Field& x, const Field& command) {
  return {x["folder"].text(),          read_texts(command),       x["ops"].whole(),
          x["anonymous"].flag(false),  x["input_values"].whole(), x["constant_values"].whole(),
          x["recorded_values"].whole()};
}

RunReport read_result(const Field& x) {
  if (x["schema"].whole(1) > schema_version)
    x["schema"].refuse(fmt::format("at most {} for this opdiff; upgrade it", schema_version));
  if (!x["target"]) throw InputError("it has no target, so it is from another command");
  RunReport result{.verdict = read_verdict(x["verdict"]),
                   .model = x["model"].text(),
                   .arguments = read_texts(x["arguments"]),
                   .target = read_target(x["target"]),
                   .obstacle = read_any_fact<fact::Obstacle>(x["obstacle"]),
                   .cure = x["cure"].maybe(read_cure),
                   .loss_scale = x["loss_scale"].maybe(read_loss_scale),
                   .outputs = x["outputs"].each(read_output),
                   .ops = x["ops"].each(read_op),
                   .notes = x["notes"].each(read_fact<fact::Note>),
                   .samples = x["samples"].each(read_sample),
                   .conversion = x["conversion"].maybe(read_conversion),
                   .fix = x["fix"].maybe(read_fix)};
  if (x["quantisation"])
    result.quantisation = read_quantisation(x["quantisation"], x["sensitivity"]);
  if (x["reduce"]) result.reproducer = read_reproducer(x["reduce"], x["command"]);
  const auto read_sample_index = [&](const Field& y) -> size_t {
    return y ? y.whole(0, std::max<int64_t>(std::ssize(result.samples), 1) - 1) : 0;
  };
  result.sample = read_sample_index(x["sample"]);
  const auto worst_samples = x["outputs"].each(
      [&](const Field& y) { return read_sample_index(y["worst_position"]["sample"]); });
  for (size_t at = 0; at < worst_samples.size(); ++at) {
    if (auto& logits = result.outputs[at].logits) logits->worst.sample = worst_samples[at];
  }
  result.headroom = x["headroom"].maybe([&](const Field& y) {
    return Headroom{y["factor"].real(),          read_op_name(y),
                    y["tensor"].text_or_empty(), y["magnitude"].real(),
                    read_format(y["format"]),    read_sample_index(y["sample"])};
  });
  result.baseline = x["baseline"].maybe(read_baseline);
  if (static_cast<bool>(x["culprit"]) != (result.verdict == Verdict::diverged))
    x["culprit"].refuse("there if the verdict is diverged, and only then");
  if (x["culprit"]) result.culprit = read_culprit(x["culprit"], result.ops);
  result.findings = x["findings"].each([&](const Field& y) {
    return Finding{read_op_name(y),
                   read_cause(y["cause"]),
                   y["effect"].one_of(Effect::harmful),
                   read_counts(y["iterations"]),
                   read_fact<fact::Evidence>(y["summary"]),
                   read_sample_index(y["sample"]),
                   y["closeups"].each(read_closeup)};
  });
  result.not_judged = x["not_judged"].each(
      [](const Field& y) { return NotJudged{read_texts(y["ops"]), read_omission(y["reason"])}; });
  result.unsupported = x["unsupported"].each([](const Field& y) {
    return Unsupported{y["type"].text(), read_texts(y["ops"]), read_texts(y["reasons"])};
  });
  return result;
}

}  // namespace

RunReport read_json_report(std::string_view text, const std::string& label) {
  try {
    const auto json = nlohmann::json::parse(text);
    return read_result(Field(json, ""));
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    throw InputError("{} is neither a trace nor JSON: {}", label,
                     reason.substr(reason.find("] ") + 2, 200));
  } catch (const Error& error) {
    throw InputError("{} is no report of `opdiff run`: {}", label, error.what());
  }
}

}  // namespace opdiff::reports
