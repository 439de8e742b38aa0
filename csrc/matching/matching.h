// One-to-one matching of two sets of pixels, in which partners lie within a disc of each other.
#pragma once

#include "pixel_set.h"

namespace geoskel::matching {

constexpr int32_t kUnmatched = -1;

// What a matching knows about the pixels of one of its two sets.
struct Side {
  explicit Side(const PixelSet& set) : pixels(set), partner(set.size(), kUnmatched), crowded(set.size()) {}

  const PixelSet& pixels;
  std::vector<int32_t> partner;
  // Marks the region where sources outnumber the targets that they can reach (the Dulmage-Mendelsohn
  // split). Every maximum matching pairs all targets inside it, all sources outside it, and none across.
  std::vector<uint8_t> crowded;
};

// Pairs as many pixels as possible and marks the crowded region. Fastest with the smaller set as sources.
void match_most(Side& sources, Side& targets, const Disc& disc);

// Turns the result of `match_most` into the maximum matching of least total distance.
void minimise_distance(Side& sources, Side& targets, const Disc& disc);

// Shifts partners along the alternating path that a search followed to the free pixel `target`.
inline void augment(Side& sources, Side& targets, const std::vector<int32_t>& reached_from, int32_t target) {
  while (target != kUnmatched) {
    const int32_t source = reached_from[target];
    targets.partner[target] = source;
    std::swap(sources.partner[source], target);
  }
}

}  // namespace geoskel::matching
