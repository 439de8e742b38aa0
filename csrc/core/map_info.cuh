// What is known of each map's target: a label for each pixel, and a summary of the whole.
#pragma once

#include "core/dtypes.cuh"
#include "core/faults.cuh"

namespace GEOSKEL_KERNELS {

// An inactive lane loads zero, and so is ignored too.
constexpr int kIgnored = 0, kOff = 1, kOn = 2;

template <class A, class B, class C>
__host__ __device__ inline auto squared_length(const Vec3<Real>& spacing, A z, B y, C x) {
  return (z * spacing.z) * (z * spacing.z) + (y * spacing.y) * (y * spacing.y) + (x * spacing.x) * (x * spacing.x);
}

struct MapInfo {
  Vec3<Real> spacing;     // z is 0 for two axes
  int on, counted;        // pixels; `on` counts points where those are the target
  Vec3<int> start, stop;  // the counted pixels' box; `start` is negated so that both grow by atomic_max
  Real overhang;          // how far a point target lies outside that box
  Real weight;            // of the map's class

  __device__ Vec3<int> box() const { return {stop.z + start.z, stop.y + start.y, stop.x + start.x}; }
  __device__ Real diagonal() const {
    return counted ? sqrt(squared_length(spacing, Real(box().z), Real(box().y), Real(box().x))) : 1;
  }
  __device__ Real per_pixel() const { return 1 / Real(max(counted, 1)); }
};

struct Labels {
  Layout layout;
  uint8_t* bytes;
  MapInfo* info;
  int* faults;

  __device__ uint8_t* of(int64_t map) const { return bytes + map * layout.shape.pixels(); }
};

inline void start_summaries(const Device& device, Labels labels, Spacing given, Array weights, bool may_ignore) {
  launch(alone(device), labels.layout.maps(), 1, [=] __device__(Task task) {
    const Shape shape = labels.layout.shape;
    const int axes = shape.axes;
    Vec3<Real> spacing{Real(given.shared.z), Real(given.shared.y), Real(given.shared.x)};
    store_once(labels.faults + task.map, 0);
    if (given.per_sample.data) {
      Real least = kInfinity, most = 0;
      bool is_valid = true;
      for (int axis = 0; axis < axes; ++axis) {
        Real step = read_any(given.per_sample, labels.layout.sample(task.map) * axes + axis);
        is_valid &= step >= Real(1e-9) && step <= Real(1e9);
        least = min(step, least), most = max(step, most);
        spacing = {spacing.y, spacing.x, step};
      }
      if (!is_valid || most > least * Real(1e6)) flag(labels.faults + task.map, kBadSpacing), spacing = {1, 1, 1};
    }
    if (axes == 2) spacing.z = 0;
    const Real weight =
        weights.data ? read_any(weights, labels.layout.channel(task.map) - labels.layout.first_channel) : 1;
    constexpr int kFar = 1 << 30;
    MapInfo info{spacing, 0, shape.pixels(), {0, 0, 0}, {shape.depth, shape.height, shape.width}, 0, weight};
    if (may_ignore) info.start = {-kFar, -kFar, -kFar}, info.stop = {0, 0, 0};
    store_once(labels.info + task.map, info);
  });
}

// Grows the map's box to hold the counted pixels among [first, end).
__device__ inline void grow_box(MapInfo* info, const uint8_t* bytes, Shape shape, int first, int end) {
  Vec3<int> low{shape.depth, shape.height, shape.width}, high{0, 0, 0};
  Ints lefts = ints(shape.width), rights{};
  for (int row = first / shape.width; row * shape.width < end; ++row) {
    const int origin = row * shape.width;
    Mask has_counted{};
    each_span(max(first - origin, 0), min(end - origin, shape.width), [&](Span at) {
      const Mask counted = load<Int>(bytes + origin, at) != kIgnored;
      lefts = counted ? min(lefts, at.index()) : lefts;
      rights = counted ? max(rights, at.index() + 1) : rights;
      has_counted |= counted;
    });
    if (!any(has_counted)) continue;
    const int z = shape.is_deep() ? row / shape.height : 0, y = row - z * shape.height;
    low.z = min(low.z, z), low.y = min(low.y, y), high.z = z + 1, high.y = max(high.y, y + 1);
  }
  low.x = lane_min(lefts), high.x = lane_max(rights);
  once([&] {
    atomic_max(&info->start.z, -low.z), atomic_max(&info->start.y, -low.y), atomic_max(&info->start.x, -low.x);
    atomic_max(&info->stop.z, high.z), atomic_max(&info->stop.y, high.y), atomic_max(&info->stop.x, high.x);
  });
}

inline void find_boxes(const Device& device, Labels labels) {
  constexpr int kPixels = 8 * kRun;  // fewer tasks, to contend less for the atomics
  const Shape shape = labels.layout.shape;
  launch(device, labels.layout.maps(), ceil_div(shape.pixels(), kPixels), [=] __device__(Task task) {
    MapInfo* info = labels.info + task.map;
    if (info->counted < shape.pixels()) {
      grow_box(info, labels.of(task.map), shape, task.index * kPixels, min((task.index + 1) * kPixels, shape.pixels()));
    } else if (task.index == 0) {
      store_once(&info->start, {0, 0, 0});
      store_once(&info->stop, {shape.depth, shape.height, shape.width});
    }
  });
}

}  // namespace GEOSKEL_KERNELS
