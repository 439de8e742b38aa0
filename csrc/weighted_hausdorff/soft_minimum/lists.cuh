// The points that the direct sums take one by one, handed out a batch at a time.
#pragma once

#include "primitives/boxes.cuh"

namespace GEOSKEL_KERNELS {

// The pixels that are not background.
struct Outliers {
  Points points;
  Real *p, *s;
};

// A target's mean has the derivative -weight * (1 - d) * (scale / x)^(r + 1) by a pixel's p.
struct WeightedTargets {
  Points points;
  Real *scales, *weights;
};

constexpr int kLeastBatch = kIsGpu ? 64 : 96, kBatchCapacity = kLeastBatch + kBoxed, kBatchScratch = 5 * kBatchCapacity;

// Each map's Outliers or WeightedTargets: points with two numbers each. A batch can be read with load_shared.
template <class View>
struct Lists {
  BoxedLists boxed;
  Real *first, *second;

  Lists(Workspace& work, int64_t maps, const BoxedLists& boxed)
      : boxed(boxed),
        first(work.take<Real>(maps * boxed.lists.capacity)),
        second(work.take<Real>(maps * boxed.lists.capacity)) {}

  __device__ View of(int64_t map) const {
    return {boxed.lists.of(map), first + map * boxed.lists.capacity, second + map * boxed.lists.capacity};
  }

  // Calls body(view) on this member's share of all the points.
  template <class Body>
  __device__ void each_batch(int64_t map, Real* scratch, Member member, Body body) const {
    constexpr int kSize = kIsGpu ? kLanes : 256;
    const Points all = boxed.lists.of(map);
    const int64_t list = map * boxed.lists.capacity;
    for (int start = member.rank * kSize; start < all.count; start += member.count * kSize) {
      const int count = min(kSize, all.count - start);
      const auto staged = [&](int i, Real* from) { return stage<kSize>(scratch + i * kSize, from + start, count); };
      sync_lanes();
      View view{
          {nullptr, staged(1, all.y), staged(2, all.x), count}, staged(3, first + list), staged(4, second + list)};
      if (all.z) view.points.z = staged(0, all.z);
      sync_lanes();
      body(view);
    }
  }

  // The same for those in `outer` but not in `inner`.
  template <class Body>
  __device__ void each_batch(int64_t map, Real* scratch, Member member, const Zone& outer, const Zone& inner,
                             Body body) const {
    BoxesInZone boxes(boxed, map, outer);
    for (int turn = 0; turn >= 0;) {
      const View batch = next_batch(map, scratch, member, outer, inner, boxes, turn);
      if (batch.points.count) body(batch);
    }
  }

 private:
  // `turn` counts the boxes, and becomes -1 after the last.
  GEOSKEL_OUT_OF_LINE __device__ View next_batch(int64_t map, Real* scratch, Member member, Zone outer, Zone inner,
                                                 BoxesInZone& boxes, int& turn) const {
    const Points all = boxed.lists.of(map);
    const int64_t list = map * boxed.lists.capacity;
    const auto slot = [&](int i) { return scratch + i * kBatchCapacity; };
    Points batch{all.z ? slot(0) : nullptr, slot(1), slot(2), 0};
    const auto pick = [&](Span at) {
      const Vec3<Reals> some = all.load_span(at);
      const Reals firsts = load(first + list, at), seconds = load(second + list, at);
      const Mask chosen = at.active() & outer.holds(some) & !inner.holds(some);
      if (!any(chosen)) return;
      store_packed(slot(3) + batch.count, chosen, firsts);
      store_packed(slot(4) + batch.count, chosen, seconds);
      batch.append(chosen, some);
    };
    sync_lanes();
    while (batch.count < kLeastBatch && turn >= 0) {
      const int box = boxes.next();
      if (box < 0)
        turn = -1;
      else if ((turn++ & (member.count - 1)) == member.rank)
        each_span_of_box(box, all.count, pick);
    }
    sync_lanes();
    return {batch, slot(3), slot(4)};
  }
};

}  // namespace GEOSKEL_KERNELS
