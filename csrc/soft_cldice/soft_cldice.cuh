// One minus the harmonic mean of how much of each skeleton lies within the other map.
#pragma once

#include "core/loss.cuh"
#include "soft_cldice/soft_skeleton.cuh"

namespace GEOSKEL_KERNELS {

struct Smoothing {
  Real numerator, denominator, mean;
};

// The skeleton's planes serve a few maps at a time, starting with `first`.
struct Chunk {
  Batch batch;
  SoftSkeleton skeleton;
  int64_t first, maps;

  // A task takes kRows padded rows.
  static constexpr int kRows = kIsGpu ? 2 : 16;
  __host__ __device__ int row_tasks() const { return ceil_div(skeleton.grid.rows(), kRows); }

  // Calls body(cells, pixels). A lane that is active among the cells but not among the pixels is on padding.
  template <class Body>
  __device__ void each_cell(const Task& task, Body body) const {
    const PaddedGrid& grid = skeleton.grid;
    for (int row = task.index * kRows; row < min((task.index + 1) * kRows, grid.rows()); ++row) {
      const int pixel = grid.first_pixel(row);
      for (int x = 0; x < grid.pitch; x += kLanes)
        body(span(x, grid.pitch) + row * grid.pitch, span(x, pixel < 0 ? 0 : grid.shape.width) + max(pixel, 0));
    }
  }
};

inline void skeletonize_target(const Device& device, Chunk chunk) {
  launch(device, chunk.maps, chunk.row_tasks(), [=] __device__(Task task) {
    const uint8_t* labels = chunk.batch.labels.of(chunk.first + task.map);
    Real* start = chunk.skeleton.erosion(0, task.map);
    chunk.each_cell(task, [&](Span cells, Span at) {
      const Ints label = load<Int>(labels, at);
      store(start, cells, label == kIgnored ? reals(kNaN) : ones_where(label == kOn));
    });
  });
  peel(device, chunk.skeleton, chunk.maps, nullptr);
}

// Puts the prediction in the target's place. `sums` gets, for each map and task, the size of the target's skeleton,
// then the probability on it, then the probability anywhere.
inline void place_prediction(const Device& device, Chunk chunk, Real* sums) {
  const int tasks = chunk.row_tasks();
  launch(device, chunk.maps, tasks, [=] __device__(Task task) {
    const Map map = chunk.batch.map(chunk.first + task.map);
    const SoftSkeleton& skeleton = chunk.skeleton;
    Real *start = skeleton.erosion(0, task.map), *product = skeleton.product(task.map);
    InputCheck check;
    CompensatedSum size, covered, anywhere;
    chunk.each_cell(task, [&](Span cells, Span at) {
      const Pixels pixels = map.read(at);
      const Mask in_skeleton = pixels.on & (load(product, cells) == 0);
      check.see(pixels);
      store(start, cells, pixels.counted ? pixels.p : reals(kNaN));
      store(skeleton.target(task.map), cells,
            in_skeleton ? ints(kInTarget | kInTargetSkeleton)
            : pixels.on ? ints(kInTarget)
                        : ints(0));
      size.add(ones_where(in_skeleton)), covered.add(in_skeleton ? pixels.p : reals(0)), anywhere.add(pixels.p);
    });
    check.report(map);
    Real* own = sums + 3 * task.map * tasks + task.index;
    store_once(own, lane_sum(size.sum));
    store_once(own + tasks, lane_sum(covered.sum));
    store_once(own + 2 * tasks, lane_sum(anywhere.sum));
  });
}

inline void score(const Device& device, Chunk chunk, const Real* row_sums, const Real* peel_sums, Smoothing smooth,
                  Real* values, Slopes* slopes) {
  const int rows = chunk.row_tasks(), peels = chunk.skeleton.rounds * chunk.skeleton.runs();
  launch(device, chunk.maps, 1, [=] __device__(Task task) {
    const Real *of_rows = row_sums + 3 * task.map * rows, *of_peels = peel_sums + 2 * task.map * peels;
    const MapInfo& info = chunk.batch.labels.info[chunk.first + task.map];
    // A flat prediction has no skeleton, so against an empty target all of it counts.
    const bool is_empty = info.on == 0;
    const Real predicted = (is_empty ? sum_of(of_rows + 2 * rows, rows) : sum_of(of_peels, peels)) + smooth.denominator;
    const Real wanted = sum_of(of_rows, rows) + smooth.denominator;
    const Real precision = (sum_of(of_peels + peels, peels) + smooth.numerator) / predicted;
    const Real recall = (sum_of(of_rows + rows, rows) + smooth.numerator) / wanted;
    const Real both = precision + recall + smooth.mean;
    const Real by_precision = -2 * recall * (recall + smooth.mean) / (both * both) / predicted;
    const Real by_recall = -2 * precision * (precision + smooth.mean) / (both * both) / wanted;
    const Real by_size = -by_precision * precision;
    store_once(values + chunk.first + task.map, info.counted ? 1 - 2 * precision * recall / both : 0);
    store_once(slopes + task.map,
               is_empty ? Slopes{0, 0, by_size, 0} : Slopes{by_size, by_size + by_precision, 0, by_recall});
  });
}

inline void write_gradient(const Device& device, Chunk chunk, const Slopes* slopes) {
  launch(device, chunk.maps, chunk.row_tasks(), [=] __device__(Task task) {
    const Map map = chunk.batch.map(chunk.first + task.map);
    const Slopes slope = slopes[task.map];
    const Real* through_skeleton = chunk.skeleton.gradient(0, task.map);
    const uint8_t* target = chunk.skeleton.target(task.map);
    chunk.each_cell(task, [&](Span cells, Span at) {
      const Reals direct = ones_where((load<Int>(target, cells) & kInTargetSkeleton) != 0) * slope.on_target_skeleton;
      map.write_gradient(at, (load(through_skeleton, cells) + direct + slope.anywhere) * map.read(at).slope);
    });
  });
}

// As many maps as keep the planes under 54 bytes for each pixel of the batch, and on the CPU within its caches.
inline int64_t maps_at_once(const Batch& batch, const SoftSkeleton& skeleton) {
  const double bytes_per_map = double(skeleton.grid.stride()) * (4 * skeleton.plane_count + 2);
  const double budget = min(54.0 * batch.maps() * batch.shape().pixels(), kIsGpu ? 1e18 : 4e6);
  return min(max(int64_t(budget / bytes_per_map), int64_t(1)), batch.maps());
}

inline void add_soft_cldice(Loss& loss, int iterations, Smoothing smooth) {
  const Batch batch = loss.begin_term();
  const Device& device = loss.call.device;
  const int rounds = iterations + 1;
  Chunk chunk{batch, SoftSkeleton(PaddedGrid(batch.shape()), rounds, batch.gradient), 0, 0};
  const int64_t capacity = maps_at_once(batch, chunk.skeleton);
  chunk.skeleton.allocate(loss.work, capacity);
  Real* values = loss.parts(1);
  Real* row_sums = loss.work.take<Real>(3 * capacity * chunk.row_tasks());
  Real* peel_sums = loss.work.take<Real>(2 * capacity * rounds * chunk.skeleton.runs());
  Slopes* slopes = loss.work.take<Slopes>(capacity);

  fill_margins(device, chunk.skeleton);
  for (; chunk.first < batch.maps(); chunk.first += capacity) {
    chunk.maps = min(capacity, batch.maps() - chunk.first);
    skeletonize_target(device, chunk);
    place_prediction(device, chunk, row_sums);
    peel(device, chunk.skeleton, chunk.maps, peel_sums);
    score(device, chunk, row_sums, peel_sums, smooth, values, slopes);
    if (!batch.gradient) continue;
    unpeel(device, chunk.skeleton, chunk.maps, slopes);
    write_gradient(device, chunk, slopes);
  }
}

}  // namespace GEOSKEL_KERNELS
