#include "tools/trace/compare_values.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "tensor/statistics.h"

namespace opdiff::trace {
namespace {

// Finds a name again in another file, which may have dropped ":0", or a path's first slash.
class NameIndex {
 public:
  void add(std::string_view name, bool is_path) {
    places_.emplace(plain(name), are_paths_.size());
    are_paths_.push_back(is_path);
  }

  std::optional<size_t> find(std::string_view given, bool is_path) const {
    const std::string name = plain(given);
    const std::optional<size_t> same = at(name);
    const std::optional<size_t> rooted = is_path ? at('/' + name) : std::nullopt;
    if (same && rooted) return std::nullopt;
    if (same || rooted) return same ? same : rooted;
    const std::optional<size_t> bare = name.starts_with('/') ? at(name.substr(1)) : std::nullopt;
    return bare && are_paths_[*bare] ? bare : std::nullopt;
  }

 private:
  static std::string plain(std::string_view name) {
    return std::string(name.ends_with(":0") ? name.substr(0, name.size() - 2) : name);
  }

  std::optional<size_t> at(const std::string& name) const {
    const auto found = places_.find(name);
    return found == places_.end() ? std::nullopt : std::optional(found->second);
  }

  std::map<std::string, size_t> places_;
  std::vector<bool> are_paths_;
};

NameIndex index_of(const KnownTensors& tensors) {
  NameIndex index;
  for (const KnownTensor& tensor : tensors) index.add(tensor.name, tensor.is_path);
  return index;
}

// Aligned, and of a type that `compare` takes.
Array as_doubles(const Array& array) { return make_array(array.shape, array.values<double>()); }

fact::ChangedValues changed_values(const Array& a, const Array& b, double drift) {
  int64_t count = 0;
  int64_t worst = 0;
  double largest = 0;
  for (int64_t at = a.size(); at-- > 0;) {
    const auto x = a.at<double>(at);
    const auto y = b.at<double>(at);
    if (x == y || (std::isnan(x) && std::isnan(y))) continue;
    ++count;
    const double change = std::isnan(x - y) ? infinite_drift : std::abs(x - y);
    if (change >= largest) worst = at;
    largest = std::max(largest, change);
  }
  return {
      drift, count, a.size(), {unravel(worst, a.shape), a.at<double>(worst), b.at<double>(worst)}};
}

double change_in_statistics(const Statistics& a, const Statistics& b) {
  if (a.nan != b.nan || a.inf != b.inf || a.finite != b.finite) return infinite_drift;
  if (a.finite == 0) return 0;
  const double change =
      std::max({std::abs(a.min - b.min), std::abs(a.max - b.max), std::abs(a.mean - b.mean)});
  return a.magnitude() > 0 ? change / a.magnitude() : change;
}

// None if they agree. Sets `drift` if both files hold the values.
std::optional<fact::TensorChange> compare_pair(ThreadPool& threads, const KnownTensor& a,
                                               const KnownTensor& b, double tolerance,
                                               std::optional<double>& drift) {
  if (a.shape != b.shape) return fact::ChangedShape{a.shape, b.shape};
  if (a.digest == b.digest) return std::nullopt;
  if (!a.values || !b.values) {
    if (tolerance == 0 || change_in_statistics(a.statistics, b.statistics) > tolerance)
      return fact::ChangedDigest();
    return std::nullopt;
  }
  const Array x = as_doubles(a.values());
  const Array y = as_doubles(b.values());
  drift = compare(threads, x, y).drift;
  if (tolerance > 0 && *drift <= tolerance) return std::nullopt;
  if (x.shape == y.shape) return changed_values(x, y, *drift);
  return fact::ChangedShape{to_string(x.shape), to_string(y.shape)};
}

}  // namespace

KnownTensors known_from(ThreadPool& threads, const NamedArrays& arrays) {
  KnownTensors tensors;
  for (const NamedArray& tensor : arrays) {
    if (!tensor.unusable.empty()) continue;
    tensors.push_back({tensor.name.empty() ? fmt::format("arr_{}", tensors.size()) : tensor.name,
                       tensor.is_path, "", to_string(tensor.array.shape),
                       summarise(threads, as_doubles(tensor.array)), digest_of(tensor.array),
                       [array = tensor.array] { return array; }});
  }
  return tensors;
}

void put_in_order(KnownTensors& tensors, const std::vector<std::string>& names) {
  NameIndex index;
  for (const std::string& name : names) index.add(name, false);
  std::ranges::stable_sort(tensors, {}, [&](const KnownTensor& tensor) {
    return index.find(tensor.name, tensor.is_path).value_or(SIZE_MAX);
  });
}

void compare_sample(ThreadPool& threads, const KnownTensors& first, const KnownTensors& second,
                    ValueDifference& difference) {
  const size_t sample = difference.samples++;
  const NameIndex firsts = index_of(first);
  const NameIndex seconds = index_of(second);
  std::set<size_t> paired;
  for (size_t at = 0; at < first.size(); ++at) {
    const KnownTensor& a = first[at];
    const std::optional<size_t> twin = seconds.find(a.name, a.is_path);
    if (!twin || firsts.find(second[*twin].name, second[*twin].is_path) != at) {
      if (sample == 0) difference.only_first.push_back(a.name);
      continue;
    }
    const KnownTensor& b = second[*twin];
    paired.insert(*twin);
    ++difference.compared;
    std::optional<double> drift;
    const auto change = compare_pair(threads, a, b, difference.tolerance, drift);
    if (!change) continue;
    difference.changed.push_back({a.is_path ? b.name : a.name, a.op.empty() ? b.op : a.op, sample,
                                  paired.size(), *change, drift, a.statistics, b.statistics});
  }
  for (size_t at = 0; sample == 0 && at < second.size(); ++at) {
    if (!paired.contains(at)) difference.only_second.push_back(second[at].name);
  }
}

}  // namespace opdiff::trace
