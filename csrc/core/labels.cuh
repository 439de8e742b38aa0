// The first pass of every op: any target, class map and mask become one byte a pixel and a summary of each
// map.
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

struct RunSummary {
  Ints on{}, counted{};
  Reals least{}, most{};  // of the counted target values; NaN counts as negative
};

// `wanted` is the class that is on, or -1 if any value but zero is.
__device__ inline RunSummary label_run(uint8_t* bytes, int run, int pixels, Array target, Array mask, Real ignored,
                                       int wanted) {
  RunSummary summary;
  each_span_of_run(run, pixels, [&](Span at) {
    const Reals given = target.data ? load_any(target, at) : reals(0);
    Mask counted = at.active() & (given != ignored);
    if (mask.data) counted &= load_any(mask, at) != 0;
    const Ints on = (wanted < 0 ? given != 0 : given == Real(wanted)) ? ints(kOn) : ints(kOff);
    const Ints label = counted ? on : ints(kIgnored);
    store(bytes, at, label);
    summary.on += label >> 1;
    summary.counted += (label + 1) >> 1;
    const Reals value = counted ? max(given, Real(-1)) : reals(0);
    summary.least = min(value, summary.least), summary.most = max(value, summary.most);
  });
  return summary;
}

// The same for a plain mask of bytes, four to a lane.
__device__ inline RunSummary label_run_of_words(uint8_t* bytes, int run, int pixels, const void* target) {
  constexpr int kOnes = 0x01010101;
  static_assert(kOn == kOff + 1 && kRun / 4 / kLanes < 128);
  RunSummary summary;
  Ints on{};  // a count in each byte
  each_span_quickly(run * (kRun / 4), min((run + 1) * kRun, pixels) / 4, [&](Span at) {
    Ints word = load<Int>(static_cast<const int*>(target), at);
    word |= word >> 4, word |= word >> 2, word = (word | word >> 1) & kOnes;
    store(reinterpret_cast<int*>(bytes), at, word + kOff * kOnes);
    on += word;
    summary.counted = at.active() ? summary.counted + 4 : summary.counted;
  });
  summary.on = (on & 255) + (on >> 8 & 255) + (on >> 16 & 255) + (on >> 24);
  return summary;
}

// A loss checks its target and needs the summaries. An op on a mask takes any non-zero value as on.
inline Labels read_labels(Workspace& work, const Layout& layout, const Truth& truth, bool is_for_loss) {
  const int64_t maps = layout.maps();
  const int pixels = layout.shape.pixels();
  Labels labels{layout, work.take<uint8_t>(maps * pixels), work.take<MapInfo>(maps), work.take<int>(maps)};
  const bool holds_ignore_index = truth.target.data && (truth.target.dtype != Dtype::kUInt8 || truth.ignore_index >= 0);
  const bool may_ignore = is_for_loss && (truth.mask.data || holds_ignore_index);
  start_summaries(work.device, labels, truth.spacing, truth.weight, may_ignore);

  const Array targets = truth.target, masks = truth.mask;
  const bool is_class_map = truth.is_class_map, is_mask_shared = truth.is_mask_shared;
  const Real ignored = is_for_loss && targets.data ? Real(truth.ignore_index) : kNaN;
  const bool is_plain = targets.data && !masks.data && !is_class_map;
  const bool has_words =
      is_plain && targets.dtype == Dtype::kUInt8 && !may_ignore && (pixels | uintptr_t(targets.data)) % 4 == 0;
  launch(work.device, maps, count_runs(pixels), [=] __device__(Task task) {
    const int64_t sample = layout.sample(task.map), plane = layout.plane(task.map);
    const Array target = targets + (is_class_map ? sample : plane) * pixels;
    const Array mask = masks + (is_mask_shared ? sample : plane) * pixels;

    uint8_t* bytes = labels.of(task.map);
    RunSummary run;
    if (has_words)
      run = label_run_of_words(bytes, task.index, pixels, target.data);
    else if (!kIsGpu && is_plain && target.dtype == Dtype::kFloat32)  // the CPU gets a copy without branches
      run = label_run(bytes, task.index, pixels, {target.data, Dtype::kFloat32, 4}, {}, ignored, -1);
    else
      run = label_run(bytes, task.index, pixels, target, mask, ignored, is_class_map ? layout.channel(task.map) : -1);
    if (!is_for_loss) return;

    const Mask is_wrong = (run.least < 0) | (run.most > (is_class_map ? Real(layout.channels - 1) : kInfinity));
    if (any(is_wrong)) flag(labels.faults + task.map, is_class_map ? kUnknownClass : kNegativeTarget);
    const int on = lane_sum(run.on), uncounted = min(kRun, pixels - task.index * kRun) - lane_sum(run.counted);
    once([&] {
      if (on) atomic_add(&labels.info[task.map].on, on);
      if (uncounted) atomic_add(&labels.info[task.map].counted, -uncounted);
    });
  });
  if (may_ignore) find_boxes(work.device, labels);
  return labels;
}

inline Labels read_mask(Workspace& work, const MaskCall& call, const Spacing& spacing = {{1, 1, 1}, {}}) {
  return read_labels(work, call.layout, Truth{call.mask, {}, {}, false, false, 0, spacing, {}}, false);
}

}  // namespace GEOSKEL_KERNELS
