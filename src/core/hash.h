#pragma once

// Hashes that are the same on every machine. They guard against accidents, not against attackers.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace opdiff {

// SplitMix64's finaliser, over the two words.
constexpr uint64_t mix(uint64_t hash, uint64_t word) {
  uint64_t x = (hash + 1) * 0x9e37'79b9'7f4a'7c15 + word;
  x = (x ^ (x >> 30)) * 0xbf58'476d'1ce4'e5b9;
  x = (x ^ (x >> 27)) * 0x94d0'49bb'1331'11eb;
  return x ^ (x >> 31);
}

inline uint64_t hash_of(std::string_view bytes) {
  uint64_t hash = bytes.size();
  for (size_t at = 0; at < bytes.size(); at += sizeof hash) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min(sizeof word, bytes.size() - at));
    hash = mix(hash, word);
  }
  return hash;
}

}  // namespace opdiff
