// Finds the stretches of a list of points that reach into a region, without reading most of the list.
#pragma once

#include "weighted_hausdorff/points.cuh"
#include "weighted_hausdorff/zone.cuh"

namespace GEOSKEL_KERNELS {

constexpr int kBoxed = 32;  // the bits of a word

// Calls body(span) over one box's part of a list of `count`.
template <class Body>
__device__ inline void each_span_of_box(int box, int count, Body body) {
  each_span(box * kBoxed, min((box + 1) * kBoxed, count), body);
}

// Each map's bounding boxes, counted in `lows`.
struct Boxes {
  PointLists lows, highs;

  // A bit for each of the kBoxed boxes from `first` on.
  __device__ uint32_t touching(int64_t map, int first, Zone zone) const {
    const Points low = lows.of(map), high = highs.starting(map, low.count);
    uint32_t bits = 0;
    for (int i = 0; i < kBoxed && first + i < low.count; i += kLanes) {
      const Span at = span(first + i, low.count);
      bits |= ballot(at.active() & zone.touches(low.load_span(at), high.load_span(at))) << i;
    }
    return bits;
  }
};

// One box around each kBoxed consecutive ones, of which a map has about `typical`.
inline Boxes enclose(Workspace& work, int64_t maps, Boxes inner, int typical) {
  const int capacity = ceil_div(inner.lows.capacity, kBoxed), tasks = ceil_div(typical, kBoxed);
  const bool has_depth = inner.lows.z != nullptr;
  const Boxes outer{{work, maps, capacity, has_depth}, {work, maps, capacity, has_depth}};
  launch(work.device, maps, tasks, [=] __device__(Task task) {
    const int count = inner.lows.counts[task.map];
    if (task.index == 0) store_once(outer.lows.counts + task.map, ceil_div(count, kBoxed));
    for (int box = task.index; box * kBoxed < count; box += tasks) {
      const auto bound = [&](Real* PointLists::* axis) {
        const int64_t from = task.map * inner.lows.capacity, to = task.map * capacity + box;
        Reals low = reals(kInfinity), high = reals(-kInfinity);
        each_span_of_box(box, count, [&](Span at) {
          low = at.active() ? min(load(inner.lows.*axis + from, at), low) : low;
          high = at.active() ? max(load(inner.highs.*axis + from, at), high) : high;
        });
        store_once(outer.lows.*axis + to, lane_min(low));
        store_once(outer.highs.*axis + to, lane_max(high));
      };
      if (has_depth) bound(&PointLists::z);
      bound(&PointLists::y);
      bound(&PointLists::x);
    }
  });
  return outer;
}

// Lists with boxes around their points, and around groups of those boxes.
struct BoxedLists {
  PointLists lists;
  Boxes boxes{}, groups{};  // null unless `is_needed`

  BoxedLists() = default;
  BoxedLists(Workspace& work, Batch batch, PointLists lists, bool is_needed) : lists(lists) {
    if (!is_needed) return;
    boxes = enclose(work, batch.maps(), {lists, lists}, tasks_for_list(lists, batch.shape(), 1));
    groups = enclose(work, batch.maps(), boxes, tasks_for_list(lists, batch.shape(), kBoxed));
  }
};

// The boxes of one map's list that reach into a zone, in order. None of their points need lie in it.
class BoxesInZone {
 public:
  __device__ BoxesInZone(const BoxedLists& boxed, int64_t map, Zone zone) : boxed_(boxed), map_(map), zone_(zone) {}

  // -1 after the last.
  __device__ int next() {
    while (!boxes_) {
      while (!groups_) {
        if (first_group_ + kBoxed >= boxed_.groups.lows.counts[map_]) return -1;
        groups_ = boxed_.groups.touching(map_, first_group_ += kBoxed, zone_);
      }
      first_box_ = (first_group_ + take_lowest(groups_)) * kBoxed;
      boxes_ = boxed_.boxes.touching(map_, first_box_, zone_);
    }
    return first_box_ + take_lowest(boxes_);
  }

 private:
  __device__ static int take_lowest(uint32_t& bits) {
    const int bit = lowest_bit(bits);
    bits &= bits - 1;
    return bit;
  }

  const BoxedLists& boxed_;
  int64_t map_;
  Zone zone_;
  int first_group_ = -kBoxed, first_box_ = 0;
  uint32_t groups_ = 0, boxes_ = 0;  // touched, and not yet visited
};

}  // namespace GEOSKEL_KERNELS
