// Hands out the points of a list that lie in a region, a batch at a time.
#pragma once

#include "weighted_hausdorff/boxes.cuh"

namespace GEOSKEL_KERNELS {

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

constexpr int kLeastBatch = 96, kBatchCapacity = kLeastBatch + kBoxed, kBatchScratch = 5 * kBatchCapacity;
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
    const Points all = boxed.lists.of(task.map);
    const int64_t list = task.map * boxed.lists.capacity;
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

    BoxesInZone boxes(boxed, task.map, outer);
    for (int box = 0; box >= 0; batch.count = 0) {
      sync_lanes();
      while (batch.count < kLeastBatch && (box = boxes.next()) >= 0)
        if (box % sharers == task.rank) each_span_of_box(box, all.count, pick);
      sync_lanes();
      if (batch.count) body(View{batch, slot(3), slot(4)});
    }
  }
};

}  // namespace GEOSKEL_KERNELS
