// Picks the points of a list that lie in a region, without reading most of the list.
#pragma once

#include "weighted_hausdorff/points.cuh"
#include "weighted_hausdorff/soft_minimum/pyramid.cuh"

namespace GEOSKEL_KERNELS {

// A list with the bounding box of each kBoxed consecutive points.
struct BoxedLists {
  static constexpr int kBoxed = 32;
  PointLists lists, lows, highs;

  // May say yes when a box reaches into the zone but none of its points does.
  __device__ bool has_any(int64_t map, Zone zone) const {
    Mask touches{};
    each_span(0, ceil_div(lists.counts[map], kBoxed), [&](Span at) {
      touches |= at.active() & zone.touches(lows.starting(map, 0).load_span(at), highs.starting(map, 0).load_span(at));
    });
    return any(touches);
  }
};

// Unless `is_needed`, the boxes are null.
inline BoxedLists box_points(Workspace& work, Batch batch, PointLists lists, bool is_needed) {
  constexpr int kBoxed = BoxedLists::kBoxed;
  const int capacity = is_needed ? ceil_div(lists.capacity, kBoxed) : 0,
            tasks = tasks_for_list(lists, batch.shape(), kBoxed);

  const bool has_depth = lists.z != nullptr;
  const BoxedLists boxed{lists, {work, batch.maps(), capacity, has_depth}, {work, batch.maps(), capacity, has_depth}};
  launch(work.device, batch.maps(), is_needed ? tasks : 0, [=] __device__(Task task) {
    const Points points = lists.of(task.map);
    const Points lows = boxed.lows.starting(task.map, 0), highs = boxed.highs.starting(task.map, 0);
    for (int box = task.index; box * kBoxed < points.count; box += tasks) {
      const auto bound = [&](const Real* coordinates, Real* lows, Real* highs) {
        Reals low = reals(kInfinity), high = reals(-kInfinity);
        each_span(box * kBoxed, min((box + 1) * kBoxed, points.count), [&](Span at) {
          const Reals value = load(coordinates, at);
          low = at.active() ? min(value, low) : low, high = at.active() ? max(value, high) : high;
        });
        store_once(lows + box, lane_min(low));
        store_once(highs + box, lane_max(high));
      };
      if (points.z) bound(points.z, lows.z, highs.z);
      bound(points.y, lows.y, highs.y);
      bound(points.x, lows.x, highs.x);
    }
  });
  return boxed;
}

// The pixels that are not calm.
struct Outliers {
  Points points;
  Real *p, *s;
};

// What the gradient needs of each target; see pull_of_target.
struct Targets {
  Points points;
  Real *scales, *weights;
};

constexpr int kLeastBatch = 96, kBatchCapacity = kLeastBatch + BoxedLists::kBoxed, kBatchScratch = 5 * kBatchCapacity;
static_assert(kTeam * kBatchScratch * sizeof(Real) <= 48 * 1024);

// Each map's Outliers or Targets: points with two numbers each.
template <class View>
struct Lists {
  BoxedLists boxed;
  Real *first, *second;

  __device__ View of(int64_t map) const {
    return {boxed.lists.of(map), first + map * boxed.lists.capacity, second + map * boxed.lists.capacity};
  }

  // Calls body(view) on batches, in scratch, of the points in `outer` but not in `inner`. Each of `sharers` team
  // members gets other points.
  template <class Body>
  __device__ void each_batch(const Task& task, Zone outer, Zone inner, int sharers, Body body) const {
    constexpr int kBoxed = BoxedLists::kBoxed;
    const Points all = boxed.lists.of(task.map);
    const int64_t list = task.map * boxed.lists.capacity;
    const Points lows = boxed.lows.starting(task.map, 0), highs = boxed.highs.starting(task.map, 0);
    const auto slot = [&](int i) { return task.scratch + i * kBatchCapacity; };
    Points batch{all.z ? slot(0) : nullptr, slot(1), slot(2), 0};
    const auto pick = [&](Span at) {
      const Vec3<Reals> some = all.load_span(at);
      const Mask chosen = at.active() & outer.holds(some) & !inner.holds(some);
      if (!any(chosen)) return;
      store_packed(slot(3) + batch.count, chosen, load(first + list, at));
      store_packed(slot(4) + batch.count, chosen, load(second + list, at));
      batch.append(chosen, some);
    };

    const int boxes = ceil_div(all.count, kBoxed);
    uint32_t touched = 0;  // of the kLanes boxes before `next`
    for (int next = 0; next < boxes || touched; batch.count = 0) {
      sync_lanes();
      while (batch.count < kLeastBatch && (touched || next < boxes)) {
        if (touched) {
          const int box = next - kLanes + lowest_bit(touched);
          if (box % sharers == task.rank) each_span(box * kBoxed, min((box + 1) * kBoxed, all.count), pick);
          touched &= touched - 1;
        } else {
          const Span at = span(next, boxes);
          touched = ballot(at.active() & outer.touches(lows.load_span(at), highs.load_span(at)));
          next += kLanes;
        }
      }
      sync_lanes();
      if (batch.count) body(View{batch, slot(3), slot(4)});
    }
  }
};

}  // namespace GEOSKEL_KERNELS
