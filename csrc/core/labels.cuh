// The first pass of every op: any target, class map and mask become one byte a pixel and a summary of each map.
#pragma once

#include "core/map_info.cuh"

namespace GEOSKEL_KERNELS {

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
    static_assert(kIgnored == 0 && kOff == 1 && kOn == 2);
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
