// Maximum matching by push-relabel. Augmenting paths run far along curves, and searching for them one by one
// is ten times slower on large road-like maps.
#include <deque>

#include "matching.h"

namespace geoskel::matching {
namespace {

int32_t find_free_target(Pixel source, const Side& targets, const Disc& disc) {
  return targets.pixels.find_near(source, disc, [&](int32_t target) { return targets.is_free(target); });
}

// The first waiting source takes the target that is fewest steps from a free one, and evicts its holder.
void push(Side& sources, Side& targets, const Disc& disc, std::deque<int32_t>& waiting) {
  const int32_t source = waiting.front();
  waiting.pop_front();
  int32_t best = kUnmatched, fewest = kNoPath, second_fewest = kNoPath;
  targets.pixels.find_near(sources.pixels[source], disc, [&](int32_t target) {
    const int32_t steps = targets.steps[target];
    second_fewest = std::min(second_fewest, std::max(fewest, steps));
    best = steps < fewest ? target : best;
    fewest = std::min(fewest, steps);
    return second_fewest == 0;
  });
  if (best == kUnmatched) return;
  if (!targets.is_free(best)) {
    sources.partner[targets.partner[best]] = kUnmatched;
    waiting.push_back(targets.partner[best]);
  }
  sources.partner[source] = best;
  targets.partner[best] = source;
  targets.steps[best] = second_fewest == kNoPath ? kNoPath : second_fewest + 1;
}

}  // namespace

void count_steps(Side& sources, Side& targets, const Disc& disc) {
  std::vector<int32_t> queue;
  const auto label = [&](int32_t source, int32_t steps) {
    sources.steps[source] = steps;
    if (sources.is_free(source)) return;
    targets.steps[sources.partner[source]] = steps;
    if (steps != kNoPath) queue.push_back(sources.partner[source]);
  };
  // The breadth-first search starts one step from the free targets, which may far outnumber the sources.
  for (int32_t source = 0; source < sources.pixels.size(); ++source) {
    label(source, find_free_target(sources.pixels[source], targets, disc) == kUnmatched ? kNoPath : 1);
  }
  for (size_t head = 0; head < queue.size(); ++head) {
    const int32_t target = queue[head];
    sources.pixels.find_near(targets.pixels[target], disc, [&](int32_t source) {
      if (sources.is_stuck(source)) label(source, targets.steps[target] + 1);
      return false;
    });
  }
}

void match_most(Side& sources, Side& targets, const Disc& disc) {
  // The first free pixel in row-major order is the best choice along a straight line, so few have to wait.
  std::deque<int32_t> waiting;
  for (int32_t source = 0; source < sources.pixels.size(); ++source) {
    bool has_neighbour = false;
    const int32_t target = targets.pixels.find_near(sources.pixels[source], disc, [&](int32_t near) {
      has_neighbour = true;
      return targets.is_free(near);
    });
    if (target != kUnmatched) {
      sources.partner[source] = target;
      targets.partner[target] = source;
    } else if (has_neighbour) {
      waiting.push_back(source);
    }
  }
  while (!waiting.empty()) {
    count_steps(sources, targets, disc);
    // Pushes let the counts go stale, so they get about as much time as a recount takes.
    for (int32_t budget = sources.pixels.size(); budget > 0 && !waiting.empty(); --budget) {
      push(sources, targets, disc, waiting);
    }
  }
}

}  // namespace geoskel::matching
