// The upward pass: the background's moments in each tile (P2M) and in each larger cell (M2M), and a list of the other
// pixels.
#pragma once

#include "weighted_hausdorff/soft_minimum/direct.cuh"

namespace GEOSKEL_KERNELS {

// Also counts each tile's outliers.
struct FormMoments {
  static constexpr int kRegisters = 80;

  Batch batch;
  const Plan* plans;
  Expansions expansions;
  Tiling tiling;
  Survey outliers;
  Interpolation interpolation;
  Series series;
  Power power;

  Tasks tasks() const { return {outliers.tiles ? tiling.tile_count() : 0, 2 * kSquare + kSide * kColumnPitch}; }

  __device__ void operator()(const Task& task) const {
    store_once(outliers.tiles + task.flat, has_few_targets(batch.labels.info[task.map]) ? 0 : form(task));
  }

  // Returns the number of outliers.
  __device__ Real form(const Task& task) const {
    const Vec3<int> corner = tiling.tile_corner(task.index);
    if (!tiling.holds(corner)) return 0;
    const Map map = batch.map(task.map);
    const Plan plan = plans[task.map];
    Real *hs = task.scratch, *factors = hs + kSquare, *columns = factors + kSquare;
    Ints count{};
    each_square_of_tile(tiling.shape, corner, [&](const Square& square) {
      map.each_in(square, [&](int i, const Pixels& pixels) {
        count = plan.is_outlier(pixels) ? count + 1 : count;
        store(hs, span(i * kLanes), plan.h(pixels));
      });
      if (!kIsFloat32 || plan.top_level < 0) return;
      each_span_quickly(0, square.spans() * kLanes, [&](Span at) { store(factors, at, power(1 + load(hs, at))); });
      sum_columns(columns, hs, factors, square.rows);

      Real* moments = expansions.of(task.map, Cell{0, corner.z / kSide, corner.y / kSide, corner.x / kSide});
      Real* plane = tiling.shape.is_deep() ? hs : moments;
      contract<kNodes, kSide, kNodeLine, kNodeLine, kColumnPitch>(
          plane, columns, 1, [&](int i, int x) { return interpolation.at_pixels[i][x]; });
      const int z = square.z - corner.z;
      if (tiling.shape.is_deep())
        contract<kNodes, 1, kNodePlane>(
            moments, plane, 1, [&](int i, int) { return interpolation.at_pixels[i][z]; }, z > 0);
    });
    return Real(lane_sum(count));
  }

  // Spreads a square along y onto the nodes: columns[x][y node][term].
  __device__ void sum_columns(Real* columns, const Real* hs, const Real* factors, int rows) const {
    sync_lanes();
    each_span(0, kSide, [&](Span column) {
      Reals sums[kNodes][kTerms] = {};
      GEOSKEL_NO_UNROLL
      for (int y = 0; y < rows; ++y) {
        const Reals h = load(hs + y * kSide, column);
        Reals term = load(factors + y * kSide, column);
        unrolled<kTerms>([&](int k) {
          unrolled<kNodes>([&](int i) { sums[i][k] += interpolation.at_pixels[i][y] * term; });
          term *= h;
        });
      }
      unrolled<kTerms>([&](int k) {
        unrolled<kNodes>([&](int i) {
          store_strided(columns + i * kTerms + k, column, kColumnPitch, sums[i][k] * series.coefficients[k]);
        });
      });
    });
  }

  __device__ void finish(const Task& task) const {
    if (outliers.tiles) outliers.fold_blocks<Add>(task, tiling);
  }
};

struct MergeMoments {
  const Plan* plans;
  Expansions expansions;
  Interpolation interpolation;
  int level;

  Tasks tasks() const { return {level < expansions.levels ? expansions.count(level) : 0, 2 * expansions.cell_size()}; }

  __device__ void operator()(const Task& task) const {
    if (!kIsFloat32 || level > plans[task.map].top_level) return;
    const Cell cell = expansions.numbered(level, task.index);
    Real *sum = task.scratch, *moments = expansions.of(task.map, cell);
    const int children = expansions.shape.is_deep() ? 8 : 4;
    GEOSKEL_NO_UNROLL
    for (int rank = 0; rank < children; ++rank)
      if (const Cell child = cell.child(rank); expansions.holds(child))
        expansions.transfer<true>(sum, expansions.of(task.map, child), child, interpolation,
                                  sum + expansions.cell_size(), rank > 0);
    each_span(0, expansions.cell_size(), [&](Span at) { store(moments, at, load(sum, at)); });
  }
};

struct ListOutliers {
  Batch batch;
  const Plan* plans;
  Tiling tiling;
  Survey counts;
  Lists<Outliers> outliers;

  Tasks tasks() const { return {counts.tiles ? tiling.tile_count() : 0}; }

  __device__ void operator()(const Task& task) const {
    const int64_t list = task.map * outliers.boxed.lists.capacity;
    counts.list_tile(task, tiling, outliers.boxed.lists, [&](Points& points) {
      const Map map = batch.map(task.map);
      const Plan plan = plans[task.map];
      each_square_of_tile(tiling.shape, tiling.tile_corner(task.index), [&](const Square& square) {
        map.each_in(square, [&](int i, const Pixels& pixels) {
          const Mask chosen = plan.is_outlier(pixels);
          if (!kIsGpu && !any(chosen)) return;
          store_packed(outliers.first + list + points.count, chosen, pixels.p);
          store_packed(outliers.second + list + points.count, chosen, pixels.rest + plan.eps);
          points.append(chosen, square.position(i));
        });
      });
    });
  }
};

}  // namespace GEOSKEL_KERNELS
