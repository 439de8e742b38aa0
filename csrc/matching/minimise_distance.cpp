// Least-distance matching by shortest augmenting paths (Jonker and Volgenant's search, with a heap).
#include <functional>

#include "matching.h"

namespace geoskel::matching {
namespace {

constexpr double kUnreached = std::numeric_limits<double>::infinity();

// Shifts partners along the alternating path that a search followed to the free pixel `target`.
void augment(Side& sources, Side& targets, const std::vector<int32_t>& reached_from, int32_t target) {
  while (target != kUnmatched) {
    const int32_t source = reached_from[target];
    targets.partner[target] = source;
    std::swap(sources.partner[source], target);
  }
}

// Matches the pixels that are stuck, or those that are not. There must be a partner for every such source.
void assign_region(Side& sources, Side& targets, const Disc& disc, bool stuck) {
  const int32_t target_count = targets.pixels.size();
  // Prices keep every step's reduced cost non-negative, which lets Dijkstra's search find the paths.
  std::vector<double> price(target_count), path_cost(target_count, kUnreached);
  std::vector<uint8_t> closed(target_count);
  for (int32_t target = 0; target < target_count; ++target) closed[target] = targets.is_stuck(target) != stuck;
  std::vector<int32_t> reached_from(target_count), reached;
  std::vector<std::pair<double, int32_t>> heap;

  for (int32_t root = 0; root < sources.pixels.size(); ++root) {
    if (sources.is_stuck(root) != stuck) continue;
    int32_t end = kUnmatched;
    double end_cost = kUnreached;
    const auto expand = [&](int32_t source, double cost_so_far) {
      const Pixel pixel = sources.pixels[source];
      targets.pixels.find_near(pixel, disc, [&](int32_t target) {
        if (closed[target]) return false;
        const double cost = cost_so_far + distance(pixel, targets.pixels[target]) + price[target];
        if (cost >= std::min(path_cost[target], end_cost)) return false;
        reached_from[target] = source;
        if (targets.is_free(target)) {
          end = target;
          end_cost = cost;
          return false;
        }
        if (path_cost[target] == kUnreached) reached.push_back(target);
        path_cost[target] = cost;
        heap.emplace_back(cost, target);
        std::push_heap(heap.begin(), heap.end(), std::greater<>());
        return false;
      });
    };

    expand(root, 0);
    while (!heap.empty() && heap.front().first < end_cost) {
      std::pop_heap(heap.begin(), heap.end(), std::greater<>());
      const auto [cost, target] = heap.back();
      heap.pop_back();
      if (closed[target]) continue;
      closed[target] = true;
      const int32_t source = targets.partner[target];
      expand(source, cost - price[target] - distance(sources.pixels[source], targets.pixels[target]));
    }

    for (const int32_t target : reached) {
      if (closed[target]) price[target] += end_cost - path_cost[target];
      closed[target] = false;
      path_cost[target] = kUnreached;
    }
    reached.clear();
    heap.clear();
    augment(sources, targets, reached_from, end);
  }
}

}  // namespace

void minimise_distance(Side& sources, Side& targets, const Disc& disc) {
  // Every maximum matching pairs all stuck targets with stuck sources, and all other sources with other
  // targets (Dulmage and Mendelsohn). Searching each region from its fully paired side, no search fails.
  count_steps(sources, targets, disc);
  for (Side* side : {&sources, &targets}) std::fill(side->partner.begin(), side->partner.end(), kUnmatched);
  assign_region(sources, targets, disc, false);
  assign_region(targets, sources, disc, true);
}

}  // namespace geoskel::matching
