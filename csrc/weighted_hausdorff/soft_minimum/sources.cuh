// What the targets sum over: the calm pixels' moments in each cell, and a list of the other pixels.
#pragma once

#include "weighted_hausdorff/soft_minimum/exact.cuh"

namespace GEOSKEL_KERNELS {

struct Sources {
  Batch batch;
  Pyramid pyramid;
  const Plan* plans;
  Lists<Outliers> outliers;
};

inline Lists<Outliers> list_outliers(Workspace& work, Batch batch, const Plan* plans, bool with_boxes) {
  const PointLists lists =
      list_pixels(work, batch, kFewTargets + 1, [=] __device__(int64_t number, const Map& map, Span at) {
        const Pixels pixels = map.read(at);
        return Mask(pixels.counted & !plans[number].is_calm(pixels));
      });
  const int64_t size = batch.maps() * lists.capacity;
  const Lists<Outliers> outliers{{work, batch, lists, with_boxes}, work.take<Real>(size), work.take<Real>(size)};
  const int tasks = tasks_for_list(lists, batch.shape(), kLanes);
  launch(work.device, batch.maps(), tasks, [=] __device__(Task task) {
    const Map map = batch.map(task.map);
    const Outliers own = outliers.of(task.map);
    each_group(task, tasks, own.points.count, kLanes, [&](Span at) {
      const Pixels pixels = map.read(Scattered{pixel_index(batch.shape(), own.points.load_span(at)), at.active()});
      store(own.p, at, pixels.p);
      store(own.s, at, pixels.rest + plans[task.map].eps);
    });
  });
  return outliers;
}

// Spreads a square's calm pixels along y onto the nodes: columns[x][y node][term].
template <class Exponent>
__device__ inline void spread_columns(Real* columns, const Map& map, const Plan& plan, const Square& square,
                                      const Interpolation& interpolation, const Series& series, Exponent power) {
  each_span(0, square.columns, [&](Span column) {
    Reals sums[kNodes][kTerms] = {};
    GEOSKEL_NO_UNROLL
    for (int y = 0; y < square.rows; ++y) {
      const Pixels pixels = map.read(column + (square.origin + y * square.pitch));
      const Reals h = plan.h(pixels);
      Reals term = plan.is_calm(pixels) ? power(1 + h) : reals(0);
      GEOSKEL_UNROLL
      for (int k = 0; k < kTerms; ++k, term *= h) {
        GEOSKEL_UNROLL
        for (int i = 0; i < kNodes; ++i) sums[i][k] += interpolation.at_pixels[i][y] * term;
      }
    }
    GEOSKEL_UNROLL
    for (int i = 0; i < kNodes; ++i) {
      GEOSKEL_UNROLL
      for (int k = 0; k < kTerms; ++k)
        store_strided(columns + i * kTerms + k, column, kNodeLine, sums[i][k] * series.coefficients[k]);
    }
  });
}

inline void gather_moments(const Device& device, Sources sources, double r) {
  const Pyramid pyramid = sources.pyramid;
  const Interpolation interpolation = Interpolation::get();
  const Series series(r);
  const Power power = Power::of(r);
  const int64_t maps = sources.batch.maps();

  launch(device, maps, pyramid.count(0), kSide * kNodeLine + kNodePlane, [=] __device__(Task task) {
    const Plan plan = sources.plans[task.map];
    if (plan.top_level < 0) return;
    const Map map = sources.batch.map(task.map);
    const Cell tile = pyramid.numbered(0, task.index);
    Real *moments = pyramid.of(task.map, tile), *columns = task.scratch;
    Real* plane = pyramid.shape.is_deep() ? columns + kSide * kNodeLine : moments;
    each_square_of_tile(pyramid.shape, tile.corner(), [&](const Square& square) {
      spread_columns(columns, map, plan, square, interpolation, series, power);
      contract(plane, columns, 1, kNodes, square.columns, kNodeLine,
               [&](int i, int x) { return interpolation.at_pixels[i][x]; });
      const int z = square.z % kSide;
      if (pyramid.shape.is_deep())
        contract(
            moments, plane, 1, kNodes, 1, kNodePlane, [&](int i, int) { return interpolation.at_pixels[i][z]; }, z > 0);
    });
  });

  for (int level = 1; level < pyramid.levels; ++level)
    launch(device, maps, pyramid.count(level), 2 * pyramid.cell_size(), [=] __device__(Task task) {
      if (level > sources.plans[task.map].top_level) return;
      const Cell cell = pyramid.numbered(level, task.index);
      for (int rank = 0; rank < pyramid.children(); ++rank)
        if (const Cell child = cell.child(rank); pyramid.holds(child))
          pyramid.transfer(pyramid.of(task.map, cell), pyramid.of(task.map, child), child, /*is_upward=*/true, rank > 0,
                           interpolation, task.scratch);
    });
}

}  // namespace GEOSKEL_KERNELS
