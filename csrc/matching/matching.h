// One-to-one matching of two sets of pixels, in which partners lie within a disc of each other.
#pragma once

#include <limits>

#include "pixel_set.h"

namespace geoskel::matching {

constexpr int32_t kUnmatched = -1;
constexpr int32_t kNoPath = std::numeric_limits<int32_t>::max();

// What a matching knows about the pixels of one of its two sets.
struct Side {
  explicit Side(const PixelSet& set) : pixels(set), partner(set.size(), kUnmatched), steps(set.size()) {}

  bool is_free(int32_t pixel) const { return partner[pixel] == kUnmatched; }
  bool is_stuck(int32_t pixel) const { return steps[pixel] == kNoPath; }

  const PixelSet& pixels;
  std::vector<int32_t> partner;
  // At least this many sources must change partner on the way from this pixel to a free target.
  std::vector<int32_t> steps;
};

// Makes `steps` exact on both sides.
void count_steps(Side& sources, Side& targets, const Disc& disc);

// Pairs as many pixels as possible. Fastest with the smaller set as sources.
void match_most(Side& sources, Side& targets, const Disc& disc);

// Turns the result of `match_most` into the maximum matching of least total distance.
void minimise_distance(Side& sources, Side& targets, const Disc& disc);

}  // namespace geoskel::matching
