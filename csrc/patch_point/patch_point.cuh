// In each patch, how far the confident probabilities' sum is from the number of target pixels.
#pragma once

#include "core/loss.cuh"

namespace GEOSKEL_KERNELS {

// A task takes a strip of patches that lie side by side, so that small patches fill the lanes too.
struct PatchStrips {
  Shape shape;
  int patch, width;
  Vec3<int> counts;

  PatchStrips(Shape shape, int64_t patch_size) : shape(shape) {
    constexpr int kLeastWidth = kIsGpu ? 32 : 512;
    patch = int(min(patch_size, int64_t(shape.longest_side())));
    width = min(max(kLeastWidth / patch, 1) * patch, shape.width);
    counts = {ceil_div(shape.depth, patch), ceil_div(shape.height, patch), ceil_div(shape.width, width)};
  }

  __device__ int width_of(int strip) const { return min(width, shape.width - strip % counts.x * width); }

  // Calls body(pixels' span) for each row, at the columns that `within` takes from the strip.
  template <class Body>
  __device__ void each_row(int strip, Span within, Body body) const {
    const int front = strip / counts.x / counts.y * patch, top = strip / counts.x % counts.y * patch;
    const int left = strip % counts.x * width;
    for (int z = front; z < min(front + patch, shape.depth); ++z)
      for (int y = top; y < min(top + patch, shape.height); ++y)
        body(within + ((z * shape.height + y) * shape.width + left));
  }
};

inline void add_patch_point(Loss& loss, Real weight, int64_t patch_size, Real threshold) {
  const Batch batch = loss.begin_term();
  const PatchStrips strips(batch.shape(), patch_size);
  const int tasks = strips.counts.z * strips.counts.y * strips.counts.x;
  Real* parts = loss.parts(tasks);
  launch_lines(loss.call.device, batch.maps(), tasks, 3 * strips.width, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    const Real confident = map.raw_at(threshold);
    const int width = strips.width_of(task.index);
    Real *surplus = task.scratch, *signs = surplus + strips.width, *peaks = signs + strips.width;

    const bool clears = map.gradient && !map.accumulates;
    InputCheck check;
    map.specialised([&](const Map& map) {
      each_span_quickly(0, width, [&](Span columns) {
        Reals sum{}, peak = reals(-kInfinity);
        strips.each_row(task.index, columns, [&](Span at) {
          prefetch(map.input.data, at + kLanes, map.input.element_bytes);

          const Pixels pixels = map.read(at);
          check.see(pixels);
          const Reals if_confident = pixels.on ? -pixels.rest : pixels.p;
          sum += pixels.raw > confident ? if_confident : pixels.on ? reals(-1) : reals(0);
          peak = max(pixels.raw, peak);
          if (clears) store(map.gradient, at, reals(0));
        });
        store(surplus, columns, sum);
        store(peaks, columns, peak);
      });
    });
    check.report(map);
    sync_lanes();

    Real value = 0;
    for (int left = 0; left < width; left += strips.patch) {
      const int right = min(left + strips.patch, width);
      Real total = 0;
      if (2 * strips.patch > kLanes)
        total = sum_of(surplus + left, right - left);
      else
        for (int x = left; x < right; ++x) total += surplus[x];
      value += abs(total);
      each_span(left, right,
                [&](Span column) { store(signs, column, reals(weight * Real((total > 0) - (total < 0)))); });
    }
    store_once(parts + task.flat, weight * value);
    if (!map.gradient) return;

    sync_lanes();
    map.specialised([&](const Map& map) {
      each_span_quickly(0, width, [&](Span columns) {
        if (!any(columns.active() & (load(peaks, columns) > confident))) return;  // as in most of a thin prediction
        const Reals sign = load(signs, columns);
        strips.each_row(task.index, columns, [&](Span at) {
          const Pixels pixels = map.read(at);
          map.add_gradient(at, pixels.raw > confident ? sign * pixels.slope : reals(0));
        });
      });
    });
  });
}

}  // namespace GEOSKEL_KERNELS
