// Least-distance matching by shortest augmenting paths (Jonker and Volgenant's search, with a heap).
#include <functional>
#include <limits>

#include "matching.h"

namespace geoskel::matching {
namespace {

constexpr double kUnreached = std::numeric_limits<double>::infinity();

// Gives a partner to every source whose `crowded` mark equals `region`. One must exist for all of them.
void assign_region(Side& sources, Side& targets, const Disc& disc, bool region) {
  const int32_t target_count = targets.pixels.size();
  // Prices keep every step's reduced cost non-negative, which lets Dijkstra's search find the paths.
  std::vector<double> price(target_count), path_cost(target_count, kUnreached);
  std::vector<uint8_t> closed(target_count);
  for (int32_t target = 0; target < target_count; ++target) closed[target] = targets.crowded[target] != region;
  std::vector<int32_t> reached_from(target_count), reached;
  std::vector<std::pair<double, int32_t>> heap;

  for (int32_t root = 0; root < sources.pixels.size(); ++root) {
    if (sources.crowded[root] != region) continue;
    int32_t end = kUnmatched;
    double end_cost = kUnreached;
    const auto expand = [&](int32_t source, double cost_so_far) {
      const Pixel pixel = sources.pixels[source];
      targets.pixels.find_near(pixel, disc, [&](int32_t target) {
        if (closed[target]) return false;
        const double cost = cost_so_far + distance(pixel, targets.pixels[target]) + price[target];
        if (cost >= std::min(path_cost[target], end_cost)) return false;
        reached_from[target] = source;
        if (targets.partner[target] == kUnmatched) {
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
  for (Side* side : {&sources, &targets}) std::fill(side->partner.begin(), side->partner.end(), kUnmatched);
  // Each region is searched from the side that it matches in full, so no search fails.
  assign_region(sources, targets, disc, false);
  assign_region(targets, sources, disc, true);
}

}  // namespace geoskel::matching
