#include "watch/suspicion.h"

#include <cmath>
#include <set>

#include "core/shape.h"
#include "watch/limits.h"

namespace opdiff::watch {
namespace {

constexpr size_t most_rows = 16;

bool has_infinite_input(const Call& call) {
  return std::ranges::any_of(call.scalars, [](double x) { return std::isinf(x); }) ||
         std::ranges::any_of(call.operands, [](const Operand& x) { return x.reference.has_inf; });
}

// A deliberate infinity leaves an operand sound.
bool has_unsound_operand(const Call& call) {
  return std::ranges::any_of(call.operands, [](const Operand& x) {
    return x.reference.has_nan || (x.taint && x.taint->deviation.true_inf > 0);
  });
}

bool has_mask_constant(const Call& call) {
  const auto is_mask = [](const Operand& x) {
    return x.range.low == -largest_of(DType::f16) || x.range.low <= -0.999e9;
  };
  return std::ranges::any_of(call.scalars, [](double x) { return x <= mask_level; }) ||
         std::ranges::any_of(call.operands, is_mask);
}

bool can_apply_a_mask(const Call& call) {
  const OpKind kind = call.site.kind;
  return call.site.phase == Phase::forward &&
         (kind == OpKind::sum || kind == OpKind::movement || kind == OpKind::fill ||
          kind == OpKind::clamp ||
          ((kind == OpKind::product || kind == OpKind::division) && !call.scalars.empty()));
}

bool has_poles(const Call& call) {
  const OpKind kind = call.site.kind;
  if (kind == OpKind::power)
    return std::ranges::any_of(call.scalars, [](double x) { return x < 0; });
  return kind != OpKind::exponential && kind != OpKind::product && kind != OpKind::sum &&
         kind != OpKind::reduction && kind != OpKind::matrix_product;
}

bool reads_an_underflow(const Call& call) {
  if (call.site.kind != OpKind::logarithm && call.site.kind != OpKind::division) return false;
  const Operand* operand = call.operands.empty() ? nullptr : &call.operands.back();
  return operand != nullptr && operand->range.low == 0 &&
         (operand->producer == OpKind::probability || operand->producer == OpKind::exponential);
}

Cause cause_of(Event event, const Statistics& result) {
  switch (event) {
    case Event::overflow:
    case Event::mask_overflow: return Cause::overflow;
    case Event::vanished:
    case Event::lost_constant: return Cause::underflow;
    case Event::unwritten: return Cause::uninitialised;
    case Event::stale_copy: return Cause::stale;
    case Event::lost_updates: return Cause::rounding;
    case Event::unseen_write:
    case Event::kernel:
    case Event::received: return result.nan > 0 ? Cause::invalid : Cause::overflow;
    default: return Cause::invalid;
  }
}

// The first axis is the batch, alone or flattened with the sequence. None if all rows are bad.
template <class IsBad>
Ints bad_rows(const Call& call, const Result& result, IsBad is_bad) {
  const Shape& batch = call.batch;
  if (batch.empty() || batch[0] < 2 || result.shape.empty() || call.site.phase == Phase::optimizer)
    return {};
  const bool is_flattened = batch.size() > 1 && result.shape[0] == batch[0] * batch[1];
  if (result.shape[0] != batch[0] && !is_flattened) return {};
  const int64_t size = std::ssize(result.values.real);
  std::set<int64_t> rows;
  for (int64_t i = 0; i < size && rows.size() <= most_rows; ++i) {
    if (is_bad(i)) rows.insert(i / (size / batch[0]));
  }
  if (std::ssize(rows) == batch[0] || rows.size() > most_rows) return {};
  return {rows.begin(), rows.end()};
}

template <class IsBad>
Suspect describe(Event event, const Call& call, const Result& result, IsBad is_bad) {
  const Evaluation& values = result.values;
  Suspect suspect{call.site, event};
  suspect.result = {result.name, values.dtype, result.shape, summarise(values.real)};
  suspect.cause = cause_of(event, suspect.result.statistics);
  suspect.rows = bad_rows(call, result, is_bad);
  if (!values.on_shadow.empty()) suspect.reference = summarise(values.on_shadow);
  ElementSet bad;
  for (int64_t i = 0; i < std::ssize(values.real); ++i) {
    if (is_bad(i)) bad.add(i);
  }
  suspect.bad_elements = bad.count;
  if (!bad) return suspect;
  suspect.first_index = unravel(bad.first, result.shape);
  suspect.result.element = values.real[bad.first];
  if (!values.on_shadow.empty()) suspect.first_reference = values.on_shadow[bad.first];
  return suspect;
}

std::optional<Event> event_by_fp64(const Call& call, const Damage& damage) {
  const bool is_undefined = damage.undefined && !has_unsound_operand(call);
  const bool is_infinite = damage.infinite && !has_infinite_input(call);
  // Where most bad elements are bad in FP64 too, more range is no cure.
  const int64_t invalid = (is_undefined ? damage.undefined.count : 0) +
                          (is_infinite && has_poles(call) ? damage.infinite.count : 0);
  if (damage.overflowed && damage.overflowed.count >= invalid) {
    const bool is_mask =
        damage.only_negative_overflow && can_apply_a_mask(call) && has_mask_constant(call);
    return is_mask ? Event::mask_overflow : Event::overflow;
  }
  if (!is_undefined && !is_infinite)
    return damage.lost ? std::optional(Event::lost_constant) : std::nullopt;
  if (call.site.kind == OpKind::collective) return Event::received;
  if (std::ranges::any_of(call.scalars, [](double x) { return std::isnan(x); }))
    return Event::written_nan;
  if (reads_an_underflow(call)) return Event::vanished;
  if (is_undefined) return Event::undefined;
  return has_poles(call) ? Event::pole : Event::overflow;
}

}  // namespace

std::optional<Suspect> suspect_by_fp64(const Call& call, const Result& result, const Damage& damage,
                                       std::span<const double> shadow) {
  const std::optional<Event> event = event_by_fp64(call, damage);
  if (!event) return std::nullopt;
  const Evaluation& values = result.values;
  const auto lost_at = [&](double real) {
    return std::ranges::find(call.lost, real, &LostConstant::stored);
  };
  Suspect suspect = describe(*event, call, result, [&](int64_t i) {
    const double real = values.real[i];
    if (event == Event::lost_constant) return lost_at(real) != call.lost.end() && shadow[i] != real;
    const bool is_overflow = event == Event::overflow || event == Event::mask_overflow;
    if (damage.overflowed && is_overflow)
      return !std::isfinite(real) && std::isfinite(values.on_real[i]);
    return damage.undefined ? std::isnan(real) : std::isinf(real);
  });
  if (event == Event::lost_constant) {
    const LostConstant lost = *lost_at(values.real[damage.lost.first]);
    suspect.constant = lost.wanted;
    if (lost.stored != 0) suspect.cause = Cause::rounding;
  }
  return suspect;
}

std::optional<Suspect> suspect_by_values(const Call& call, const Result& result) {
  const Statistics found = summarise(result.values.real);
  if (found.nan == 0 && (found.inf == 0 || has_infinite_input(call))) return std::nullopt;
  const bool is_collective = call.site.kind == OpKind::collective;
  return suspect_of_tensor(is_collective ? Event::received : Event::kernel, call, result);
}

Suspect suspect_of_tensor(Event event, const Call& call, const Result& tensor) {
  const Evaluation& values = tensor.values;
  return describe(event, call, tensor, [&](int64_t i) {
    if (event == Event::stale_copy)
      return values.real[i] != rounded_to(values.dtype, values.on_shadow[i]);
    const bool is_about_nan = event == Event::outside_data || event == Event::unwritten;
    return is_about_nan ? std::isnan(values.real[i]) : !std::isfinite(values.real[i]);
  });
}

}  // namespace opdiff::watch
