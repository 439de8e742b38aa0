// Finds the stretches of a list of points that reach into a region, without reading most of the list. Each 32 points
// have a bounding box, and so have each 32 boxes.
#pragma once

#include "primitives/points.cuh"
#include "primitives/zone.cuh"

namespace GEOSKEL_KERNELS {

constexpr int kBoxed = 32;  // the bits of a word

// Calls body(span) over one box's part of a list of `count`.
template <class Body>
__device__ inline void each_span_of_box(int box, int count, Body body) {
  each_span(box * kBoxed, min((box + 1) * kBoxed, count), body);
}

struct Boxes {
  Real* bounds = nullptr;  // for each map: the low z, y and x, then the high ones
  int capacity = 0;

  __device__ Points corners(int64_t map, bool is_high) const {
    Real* z = bounds + (2 * map + is_high) * 3 * capacity;
    return {z, z + capacity, z + 2 * capacity, 0};
  }

  // A bit for each of the kBoxed boxes of `group`, of which the map has `count` in all.
  GEOSKEL_OUT_OF_LINE __device__ uint32_t touching(int64_t map, int group, int count, const Zone& zone) const {
    uint32_t bits = 0;
    for (int i = 0; i < kBoxed && group * kBoxed + i < count; i += kLanes) {
      const Span at = span(group * kBoxed + i, count);
      bits |= ballot(at.active() & zone.touches(corners(map, false).load_span(at), corners(map, true).load_span(at)))
              << i;
    }
    return bits;
  }

  // Puts `box` around its part of `count` inner boxes.
  __device__ void enclose(int64_t map, int box, const Points& lows, const Points& highs, int count) const {
    Vec3<Reals> low{reals(kInfinity), reals(kInfinity), reals(kInfinity)}, high{-low.z, -low.y, -low.x};
    each_span_of_box(box, count, [&](Span at) {
      const Vec3<Reals> a = lows.load_span(at), b = highs.load_span(at);
      const auto grow = [&](Reals& low, Reals& high, Reals a, Reals b) {
        low = at.active() ? min(a, low) : low, high = at.active() ? max(b, high) : high;
      };
      grow(low.z, high.z, a.z, b.z), grow(low.y, high.y, a.y, b.y), grow(low.x, high.x, a.x, b.x);
    });
    corners(map, false).set(box, {lane_min(low.z), lane_min(low.y), lane_min(low.x)});
    corners(map, true).set(box, {lane_max(high.z), lane_max(high.y), lane_max(high.x)});
  }
};

struct BoxedLists {
  PointLists lists;
  Boxes boxes{}, groups{};  // null until `enclose`
};

// A team takes a group of boxes.
struct EnclosePoints {
  BoxedLists boxed;
  int teams = 0;

  Tasks tasks() const { return {teams, 0, kTeam}; }

  __device__ void operator()(const Task& task) const {
    const Points points = boxed.lists.of(task.map);
    const int boxes = ceil_div(points.count, kBoxed);
    for (int group = task.index; group * kBoxed < boxes; group += teams) {
      for (int box = group * kBoxed + task.member.rank; box < min((group + 1) * kBoxed, boxes);
           box += task.member.count)
        boxed.boxes.enclose(task.map, box, points, points, points.count);
      sync_team(task);
      if (task.member.rank == 0)
        boxed.groups.enclose(task.map, group, boxed.boxes.corners(task.map, false), boxed.boxes.corners(task.map, true),
                             boxes);
    }
  }
};

// Gives `boxed` room for its boxes, and returns the kernel that fills them: an idle one if it has them already.
inline EnclosePoints enclose(Workspace& work, int64_t maps, Shape shape, BoxedLists& boxed) {
  if (boxed.boxes.bounds) return {};
  const auto around = [&](int count) {
    return Boxes{work.take<Real>(maps * 6 * ceil_div(count, kBoxed)), ceil_div(count, kBoxed)};
  };
  boxed.boxes = around(boxed.lists.capacity), boxed.groups = around(boxed.boxes.capacity);
  return {boxed, min(4 * tasks_for_list(boxed.lists, shape, kBoxed * kBoxed), boxed.groups.capacity)};
}

// The boxes of one map's list that reach into a zone, in order. None of their points need lie in it.
class BoxesInZone {
 public:
  __device__ BoxesInZone(const BoxedLists& boxed, int64_t map, Zone zone)
      : boxed_(boxed), map_(map), zone_(zone), box_count_(ceil_div(boxed.lists.counts[map], kBoxed)) {}

  // -1 after the last.
  __device__ int next() {
    const int group_count = ceil_div(box_count_, kBoxed);
    while (!boxes_) {
      while (!groups_) {
        if (++word_ * kBoxed >= group_count) return -1;
        groups_ = group_count == 1 ? 1 : boxed_.groups.touching(map_, word_, group_count, zone_);
      }
      group_ = word_ * kBoxed + take_lowest(groups_);
      boxes_ = boxed_.boxes.touching(map_, group_, box_count_, zone_);
    }
    return group_ * kBoxed + take_lowest(boxes_);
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
  int box_count_, word_ = -1, group_ = 0;
  uint32_t groups_ = 0, boxes_ = 0;  // touched, and not yet visited
};

}  // namespace GEOSKEL_KERNELS
