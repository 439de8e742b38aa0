// What is known of each map's target: a label for each pixel, and a summary of the whole.
#pragma once

#include "core/faults.cuh"

namespace GEOSKEL_KERNELS {

// An inactive lane loads zero, and so is ignored too.
constexpr int kIgnored = 0, kOff = 1, kOn = 2;

template <class A, class B, class C>
__host__ __device__ inline auto squared_length(const Vec3<Real>& spacing, A z, B y, C x) {
  return (z * spacing.z) * (z * spacing.z) + (y * spacing.y) * (y * spacing.y) + (x * spacing.x) * (x * spacing.x);
}

struct MapInfo {
  Vec3<Real> spacing;  // z is 0 for two axes
  Real weight;         // of the map's class

  // Summarise writes these.
  int on, counted;        // pixels; `on` counts points where those are the target
  Vec3<int> start, stop;  // the counted pixels' box
  Real diagonal;          // of that box
  Real per_pixel;
  Real overhang;  // how far a point target lies outside the box
};

// What read_labels notes of each stretch of a map. The box's start is negated, so that all of it grows by maxima.
enum Tally { kOnPixels, kCountedPixels, kSeenValues, kBoxStart, kBoxStop = kBoxStart + 3, kTallies = kBoxStop + 3 };
// The bits of kSeenValues, beside the Faults.
constexpr int kSeenOne = 1 << 16, kSeen255 = 1 << 17, kSeenOther = 1 << 18;

struct Labels {
  Layout layout;
  uint8_t* bytes;
  MapInfo* info;
  int* faults;
  int* arrivals;  // as a Queue needs them, and one more for the whole batch
  int* tallies;   // null for an op on a mask, which gets no summary
  int stretches;

  __device__ uint8_t* of(int64_t map) const { return bytes + map * layout.shape.pixels(); }
  __device__ int* tally(int64_t map, int which) const { return tallies + (map * kTallies + which) * stretches; }

  // For skipping work in the launch that Summarise is part of, where only the CPU knows yet.
  __device__ bool may_have(int64_t map, int least_on) const {
    return kIsGpu || least_on == 0 || info[map].on >= least_on;
  }
};

// Completes each MapInfo. An op passes it first to its next launch, as a launch of its own would cost more than it
// does.
struct Summarise {
  Labels labels;

  Tasks tasks() const { return {labels.tallies != nullptr}; }

  __device__ void operator()(const Task& task) const { summarise(task.map); }

  __device__ void summarise(int64_t map) const {
    const Shape shape = labels.layout.shape;
    Ints ons{}, counts{}, seens{};
    each_span(0, labels.stretches, [&](Span at) {
      const auto tally = [&](int which) { return load<Int>(labels.tally(map, which), at); };
      ons += tally(kOnPixels), counts += tally(kCountedPixels), seens |= tally(kSeenValues);
    });
    const int on = lane_sum(ons), counted = lane_sum(counts),
              seen = reduce(seens, [](auto a, auto b) { return a | b; });
    const bool has_void = (seen & (kSeenOne | kSeen255 | kSeenOther)) == (kSeenOne | kSeen255);
    if (const int faults = (seen & (kSeenOne - 1)) | (has_void ? kVoidTarget : 0))
      flag(labels.faults + map, Fault(faults));

    Several<int, 6> box{0, 0, 0, shape.depth, shape.height, shape.width};
    if (counted > 0 && counted < shape.pixels()) {
      auto most = several<6>([](int) { return ints(-(1 << 30)); });
      each_span(0, labels.stretches, [&](Span at) {
        const auto some = several<6>([&](int i) { return load<Int>(labels.tally(map, kBoxStart + i), at); });
        unrolled<6>([&](int i) { most[i] = at.active() ? max(some[i], most[i]) : most[i]; });
      });
      box = several<6>([&](int i) { return int(lane_max(most[i])); });
    }
    MapInfo& info = labels.info[map];
    once([&] {
      info.on = on, info.counted = counted, info.per_pixel = 1 / Real(max(counted, 1)), info.overhang = 0;
      info.start = {-box[0], -box[1], -box[2]}, info.stop = {box[3], box[4], box[5]};
      const Real squared =
          squared_length(info.spacing, Real(box[0] + box[3]), Real(box[1] + box[4]), Real(box[2] + box[5]));
      info.diagonal = counted ? sqrt(squared) : 1;
    });
  }
};

// The first launch of every op: any target, class map and mask become one byte a pixel. A loss checks its target.
Labels read_labels(Workspace& work, const Layout& layout, const Truth& truth, bool is_for_loss);

// Takes any non-zero value as on.
inline Labels read_mask(Workspace& work, const MaskCall& call, const Spacing& spacing = {{1, 1, 1}, {}}) {
  return read_labels(work, call.layout, Truth{call.mask, {}, {}, false, false, 0, spacing, {}}, false);
}

}  // namespace GEOSKEL_KERNELS
