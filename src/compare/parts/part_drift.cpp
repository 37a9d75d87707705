#include "compare/parts/part_drift.h"

#include <cmath>

#include "tensor/statistics.h"

namespace opdiff {
namespace {

// Among fewer values, one that happens to lie near zero would decide.
constexpr int64_t least_part = 16;

struct Tally {
  std::optional<size_t> part;  // none for padding, and for several parts together
  int64_t size = 0;
  long double squared_norm = 0;
  long double squared_error = 0;  // for integers, how many differ
  double least = HUGE_VAL;
  double greatest = -HUGE_VAL;

  void add(const Tally& other) {
    size += other.size;
    squared_norm += other.squared_norm;
    squared_error += other.squared_error;
  }

  double drift(bool floats) const {
    if (!floats) return static_cast<double>(squared_error / std::max<int64_t>(size, 1));
    return static_cast<double>(std::sqrt(squared_error / (squared_norm > 0 ? squared_norm : 1)));
  }
};

class PartJudge {
 public:
  PartJudge(const PartMap& map, const Array& labels, const Array& reference, const Array& target,
            const PartRules& rules)
      : map_(&map),
        labels_(&labels),
        reference_(&reference),
        target_(&target),
        rules_(&rules),
        floats_(is_float(reference.dtype) || is_float(target.dtype)) {}

  PartDrift judge() && {
    Tally whole;
    std::vector<Tally> parts;
    for (Tally& tally : tally_parts()) {
      const Part* part = tally.part ? &map_->parts()[*tally.part] : nullptr;
      if (part != nullptr && floats_ &&
          rules_->is_noise(*part, std::max(-tally.least, tally.greatest))) {
        result_.noise += tally.squared_error > 0 ? tally.size : 0;
        continue;
      }
      whole.add(tally);
      if (part != nullptr && (!part->is_fixed || tally.least < tally.greatest))
        parts.push_back(tally);
    }
    if (!rules_->judges_whole &&
        (parts.size() > 1 || (parts.size() == 1 && parts[0].size < whole.size)))
      weigh_parts(parts);
    weigh(whole);
    return result_;
  }

 private:
  // Calls `visit(begin, end, label)` for each run of equal labels.
  template <class Visit>
  void for_each_run(Visit visit) const {
    const int64_t size = labels_->size();
    for (int64_t begin = 0, end = 0; begin < size; begin = end) {
      const auto label = labels_->at<double>(begin);
      for (++end; end < size && labels_->at<double>(end) == label;) ++end;
      visit(begin, end, label);
    }
  }

  double error_at(int64_t at) const {
    const double error = std::abs(target_->at<double>(at) - reference_->at<double>(at));
    return std::isfinite(error) ? error : 0;
  }

  bool is_probability(std::optional<size_t> part) const {
    return part && floats_ && !rules_->judges_whole && map_->parts()[*part].is_probability;
  }

  static size_t row_of(double label) { return static_cast<int64_t>(label) - PartMap::least_label; }

  std::vector<double> errors_of_rows() const {
    std::vector<double> errors(map_->end_label() - PartMap::least_label);
    for_each_run([&](int64_t begin, int64_t end, double label) {
      const std::optional<size_t> part = map_->part_of(label);
      if (!part || !map_->parts()[*part].has_rows) return;
      for (int64_t at = begin; at < end; ++at) errors[row_of(label)] += error_at(at);
    });
    return errors;
  }

  // In the order in which the output first holds them.
  std::vector<Tally> tally_parts() {
    const std::vector<double> row_errors = errors_of_rows();
    std::vector<Tally> tallies;
    std::map<std::optional<size_t>, size_t> places;
    for_each_run([&](int64_t begin, int64_t end, double label) {
      const std::optional<size_t> part = map_->part_of(label);
      const size_t place = places.try_emplace(part, tallies.size()).first->second;
      if (place == tallies.size()) tallies.push_back({part});
      const bool forgives = is_probability(part);
      const bool has_rows = part && map_->parts()[*part].has_rows;
      for (int64_t at = begin; at < end; ++at) {
        const double error = error_at(at);
        const bool is_forgiven =
            forgives && error > 0 &&
            (has_rows ? row_errors[row_of(label)] : error) <= rules_->negligible_probability;
        result_.forgiven_probabilities += is_forgiven ? 1 : 0;
        count(at, is_forgiven ? 0 : error, tallies[place]);
      }
    });
    return tallies;
  }

  // A forgiven probability stays in the norm, or it would magnify the others' errors.
  void count(int64_t at, long double error, Tally& tally) const {
    const auto right = reference_->at<double>(at);
    const bool is_mask = !rules_->judges_whole && holds_mask(right, target_->at<double>(at));
    if (floats_ && (!std::isfinite(right) || is_mask)) return;
    ++tally.size;
    tally.least = std::min(tally.least, right);
    tally.greatest = std::max(tally.greatest, right);
    tally.squared_norm += static_cast<long double>(right) * right;
    if (floats_) tally.squared_error += error * error;
    if (!floats_ && reference_->at<int64_t>(at) != target_->at<int64_t>(at)) ++tally.squared_error;
  }

  // Small parts gather until they are enough. Those left over join the large part on each side.
  void weigh_parts(const std::vector<Tally>& parts) {
    Tally before;
    Tally small;
    const auto weigh_between = [&](const Tally& after) {
      for (const Tally& neighbour : {before, after}) small.add(neighbour);
      weigh(small);
    };
    for (const Tally& part : parts) {
      if (part.size >= least_part) {
        weigh(part);
        if (small.size > 0) weigh_between(part);
        before = part;
        small = {};
        continue;
      }
      small.add(part);
      if (small.size < least_part) continue;
      weigh(small);
      before = std::exchange(small, {});
    }
    if (small.size > 0) weigh_between({});
  }

  void weigh(const Tally& tally) {
    const double drift = tally.drift(floats_);
    if (drift <= result_.drift) return;
    result_.drift = drift;
    result_.worst = tally.part ? std::optional(map_->parts()[*tally.part].value) : std::nullopt;
    result_.worst_size = tally.size;
  }

  const PartMap* map_;
  const Array* labels_;
  const Array* reference_;
  const Array* target_;
  const PartRules* rules_;
  bool floats_;
  PartDrift result_;
};

}  // namespace

PartDrift drift_by_parts(const PartMap& map, const Array& labels, const Array& reference,
                         const Array& target, const PartRules& rules) {
  return PartJudge(map, labels, reference, target, rules).judge();
}

}  // namespace opdiff
