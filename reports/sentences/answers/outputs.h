#pragma once

// The outputs in the order in which people care about them, and what their logits say.

#include "reports/sentences/sections.h"

namespace opdiff::reports {

// An output, or all the entries of a cache.
struct ShownOutput {
  const OutputReport* worst;
  size_t count = 1;

  // "logits", or "the cache (60 tensors)"
  std::string name() const;
};

// Logits first, then the other results and the gradients, and last the cache as one.
std::vector<ShownOutput> shown_outputs(const std::vector<OutputReport>& outputs);

// With a heading; empty if there are none. If there are too many, those that fail or drift most.
std::vector<Page::Row> outputs_table(const std::vector<OutputReport>& outputs, size_t most);

// "top-1 agreement is 0.812, under the limit of 0.99"; empty if they are within their limits.
std::string broken_limits(const LogitsReport& logits);

// So that 0.9996 does not read as 1.
std::string share_phrase(double share);

void add_logits_sections(const RunReport& result, std::vector<Section>& sections);
void add_headroom_section(const RunReport& result, std::vector<Section>& sections);

// How far the samples' drifts lie apart; empty if they do not.
std::string spread_sentence(const RunReport& result);

}  // namespace opdiff::reports
