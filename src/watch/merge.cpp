#include "watch/merge.h"

#include <tuple>

#include "core/error.h"
#include "watch/watcher.h"

namespace opdiff::watch {
namespace {

auto precedence_of(const Culprit& culprit) {
  const Suspect& suspect = culprit.suspect;
  return std::tuple(suspect.event == Event::received, suspect.site.step, suspect.site.phase,
                    suspect.rank);
}

void add_rank(const WatchReport& part, WatchReport& whole) {
  if (part.program != whole.program || part.world_size != whole.world_size) {
    throw InputError("only the ranks of one run merge, but these are of {} in {} and of {} in {}",
                     whole.program, whole.world_size, part.program, part.world_size);
  }
  for (const int64_t rank : part.ranks) {
    if (std::ranges::count(whole.ranks, rank) > 0)
      throw InputError("only the ranks of one run merge, but two reports are of rank {}", rank);
    whole.ranks.push_back(rank);
  }
  for (const std::string& device : part.devices) {
    if (std::ranges::count(whole.devices, device) == 0) whole.devices.push_back(device);
  }
  whole.ops += part.ops;
  whole.checked_ops += part.checked_ops;
  whole.steps = std::max(whole.steps, part.steps);
  whole.findings.insert(whole.findings.end(), part.findings.begin(), part.findings.end());
  for (const Gap& gap : part.gaps) {
    const auto is_it = [&](const Gap& x) { return x.kind == gap.kind && x.name == gap.name; };
    if (std::ranges::none_of(whole.gaps, is_it)) whole.gaps.push_back(gap);
  }
  // The others fail or are interrupted in turn when one rank stops.
  if (whole.ending == Ending::finished ||
      (part.ending != Ending::finished && part.ending < whole.ending)) {
    whole.ending = part.ending;
    whole.error = part.error;
  }
  if (part.culprit &&
      (!whole.culprit || precedence_of(*part.culprit) < precedence_of(*whole.culprit))) {
    whole.culprit = part.culprit;
    whole.ranges = part.ranges;
  }
}

}  // namespace

WatchReport merge(std::span<const WatchReport> reports) {
  if (reports.empty()) throw InputError("there is no report to merge");
  WatchReport whole = reports.front();
  for (const WatchReport& part : reports.subspan(1)) add_rank(part, whole);
  std::ranges::sort(whole.ranks);
  std::erase_if(whole.gaps, [](const Gap& gap) { return gap.kind == GapKind::rank; });
  for (int64_t rank = 0; rank < whole.world_size; ++rank) {
    if (!std::ranges::binary_search(whole.ranks, rank))
      whole.gaps.push_back({GapKind::rank, std::to_string(rank)});
  }
  whole.verdict = verdict_of(whole);
  return whole;
}

}  // namespace opdiff::watch
