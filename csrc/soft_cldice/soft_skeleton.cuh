// The soft skeleton and its transpose. With E_0 the map and E_(j+1) the erosion of E_j, round j peels off d_j = E_j -
// dilate(E_(j+1)), and the skeleton is 1 - the product of all (1 - d_j).
#pragma once

#include "soft_cldice/morphology.cuh"

namespace GEOSKEL_KERNELS {

// What is known of each padded cell's target.
constexpr int kInTarget = 1, kInTargetSkeleton = 2;

// The planes are E_0, a ring of the latest erosions, the product, and for the gradient two more.
struct SoftSkeleton {
  PaddedGrid grid;
  int rounds;  // the paper's iterations, plus one
  int ring, plane_count;
  int64_t capacity = 0;  // in maps
  Real* planes = nullptr;
  uint8_t* bytes = nullptr;

  // Three erosions serve the forward pass. The backward pass recomputes those that its longer ring has lost.
  SoftSkeleton(PaddedGrid grid, int rounds, bool has_gradient)
      : grid(grid),
        rounds(rounds),
        ring(min(rounds, has_gradient ? 8 : 3)),
        plane_count(ring + (has_gradient ? 4 : 2)) {}

  void allocate(Workspace& work, int64_t maps) {
    capacity = maps;
    planes = work.take<Real>(plane_count * capacity * grid.stride());
    bytes = work.take<uint8_t>(2 * capacity * grid.stride());
  }

  __host__ __device__ int runs() const { return count_runs(grid.cells); }
  __device__ int64_t origin(int plane, int64_t map) const {
    return (plane * capacity + map) * grid.stride() + grid.margin;
  }
  __device__ Real* erosion(int j, int64_t map) const { return planes + origin(j ? 1 + (j - 1) % ring : 0, map); }
  __device__ Real* product(int64_t map) const { return planes + origin(ring + 1, map); }
  __device__ Real* gradient(int j, int64_t map) const { return planes + origin(ring + 2 + j % 2, map); }  // by E_j
  __device__ uint8_t* target(int64_t map) const { return bytes + origin(0, map); }
  __device__ uint8_t* choices(int64_t map) const { return bytes + origin(1, map); }

  __device__ void erode_run(int j, const Task& task) const {
    const Real* current = erosion(j, task.map);
    Real* next = erosion(j + 1, task.map);
    each_span_of_run(task.index, grid.cells, [&](Span at) { store(next, at, erode(grid, current, at).value); });
  }
};

inline void fill_margins(const Device& device, SoftSkeleton skeleton) {
  const PaddedGrid grid = skeleton.grid;
  const int runs = count_runs(grid.margin);
  launch(device, skeleton.capacity, runs, [=] __device__(Task task) {
    each_span_of_run(task.index, grid.margin, [&](Span within) {
      for (Span at : {within + -grid.margin, within + grid.cells}) {
        for (int plane = 0; plane < skeleton.plane_count; ++plane)
          store(skeleton.planes + skeleton.origin(plane, task.map), at, reals(kNaN));
        store(skeleton.choices(task.map), at, ints(kNoChoice));
      }
    });
  });
}

// Peels the maps in erosion 0. If `sums` is given, it gets for each map, round and run the skeleton's gain, and after
// those the same within the target.
inline void peel(const Device& device, SoftSkeleton skeleton, int64_t maps, Real* sums) {
  const PaddedGrid grid = skeleton.grid;
  const int runs = skeleton.runs(), rounds = skeleton.rounds;
  for (int j = 0; j <= rounds; ++j)
    launch(device, maps, runs, [=] __device__(Task task) {
      if (j < rounds) skeleton.erode_run(j, task);
      if (j == 0) return;

      const Real *previous = skeleton.erosion(j - 1, task.map), *current = skeleton.erosion(j, task.map);
      Real* product = skeleton.product(task.map);
      const uint8_t* target = skeleton.target(task.map);
      Reals gain{}, gain_in_target{};
      each_span_of_run(task.index, grid.cells, [&](Span at) {
        const Reals peeled = max(load(previous, at) - dilate(grid, current, at).value, Real(0));
        const Reals left = j == 1 ? reals(1) : load(product, at);
        store(product, at, left * (1 - peeled));
        if (!sums) return;
        gain += left * peeled;
        gain_in_target += (load<Int>(target, at) & kInTarget) != 0 ? left * peeled : reals(0);
      });
      if (!sums) return;
      Real* own = sums + (2 * task.map * rounds + j - 1) * runs + task.index;
      store_once(own, lane_sum(gain));
      store_once(own + rounds * runs, lane_sum(gain_in_target));
    });
}

// The loss's derivative by a pixel of the skeleton, or of the prediction itself.
struct Slopes {
  Real skeleton_outside, skeleton_inside;  // of the target
  Real anywhere, on_target_skeleton;
};

// Leaves the gradient by the maps in gradient(0).
inline void unpeel(const Device& device, SoftSkeleton skeleton, int64_t maps, const Slopes* slopes) {
  const PaddedGrid grid = skeleton.grid;
  for (int j = skeleton.rounds - 1, latest = skeleton.rounds; j >= 0; --j) {
    if (j > 0 && j <= latest - skeleton.ring) {
      for (int i = 0; i <= j; ++i)
        launch(device, maps, skeleton.runs(), [=] __device__(Task task) { skeleton.erode_run(i, task); });
      latest = j + 1;
    }
    launch(device, maps, skeleton.runs(), [=] __device__(Task task) {
      const Slopes slope = slopes[task.map];
      const Real *current = skeleton.erosion(j, task.map), *next = skeleton.erosion(j + 1, task.map);
      const Real* product = skeleton.product(task.map);
      Real* own = skeleton.gradient(j, task.map);
      uint8_t *target = skeleton.target(task.map), *choices = skeleton.choices(task.map);
      each_span_of_run(task.index, grid.cells, [&](Span at) {
        const Choice opened = dilate(grid, next, at);
        const Reals value = load(current, at), peeled = value - opened.value;
        // The d_j of a pixel add up to at most 1, so if one is 1 the others are 0.
        const Reals others = peeled < 1 ? load(product, at) / (1 - peeled) : reals(1);
        const Reals by_skeleton =
            (load<Int>(target, at) & kInTarget) != 0 ? reals(slope.skeleton_inside) : reals(slope.skeleton_outside);
        store(own, at, peeled > 0 ? by_skeleton * others : reals(0));
        store(choices, at, value == value ? pack_choices(erode(grid, current, at), opened) : ints(kNoChoice));
      });
    });
    launch(device, maps, skeleton.runs(), [=] __device__(Task task) {
      const Real* own = skeleton.gradient(j, task.map);
      Real* next = skeleton.gradient(j + 1, task.map);
      const uint8_t* choices = skeleton.choices(task.map);
      each_span_of_run(task.index, grid.cells, [&](Span at) {
        const Reals deeper = j + 1 < skeleton.rounds ? load(next, at) : reals(0);
        store(next, at, deeper - collect_dilation(grid, own, choices, at));
      });
    });
    launch(device, maps, skeleton.runs(), [=] __device__(Task task) {
      Real* own = skeleton.gradient(j, task.map);
      const Real* next = skeleton.gradient(j + 1, task.map);
      const uint8_t* choices = skeleton.choices(task.map);
      each_span_of_run(task.index, grid.cells,
                       [&](Span at) { store(own, at, load(own, at) + collect_erosion(grid, next, choices, at)); });
    });
  }
}

}  // namespace GEOSKEL_KERNELS
