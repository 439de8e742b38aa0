// Maximum matching: a greedy pass, then a breadth-first search for an augmenting path from each pixel left.
#include "matching.h"

namespace geoskel::matching {

void match_most(Side& sources, Side& targets, const Disc& disc) {
  const auto is_free = [&](int32_t target) { return targets.partner[target] == kUnmatched; };
  // Taking the first free pixel in row-major order is optimal along a straight line, so few paths remain.
  for (int32_t source = 0; source < sources.pixels.size(); ++source) {
    const int32_t target = targets.pixels.find_near(sources.pixels[source], disc, is_free);
    if (target == kUnmatched) continue;
    sources.partner[source] = target;
    targets.partner[target] = source;
  }

  // A failed search leaves its pixels marked: no later path can pass through them.
  std::vector<int32_t> queue, reached_from(targets.pixels.size());
  for (int32_t root = 0; root < sources.pixels.size(); ++root) {
    if (sources.partner[root] != kUnmatched) continue;
    queue.assign(1, root);
    int32_t end = kUnmatched;
    for (size_t head = 0; head < queue.size() && end == kUnmatched; ++head) {
      const int32_t source = queue[head];
      end = targets.pixels.find_near(sources.pixels[source], disc, [&](int32_t target) {
        if (targets.crowded[target]) return false;
        reached_from[target] = source;
        if (is_free(target)) return true;
        targets.crowded[target] = true;
        queue.push_back(targets.partner[target]);
        return false;
      });
    }
    if (end == kUnmatched) {
      for (const int32_t source : queue) sources.crowded[source] = true;
      continue;
    }
    for (size_t i = 1; i < queue.size(); ++i) targets.crowded[sources.partner[queue[i]]] = false;
    augment(sources, targets, reached_from, end);
  }
}

}  // namespace geoskel::matching
