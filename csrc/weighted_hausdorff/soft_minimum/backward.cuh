// The soft minimum's gradient: the forward pass transposed. Each pixel and each node gathers from the targets, so no
// two tasks add to the same place.
#pragma once

#include "weighted_hausdorff/soft_minimum/clusters.cuh"

namespace GEOSKEL_KERNELS {

// Replaces each cell's moments by the targets' pull on its nodes: its parent's, and that of the targets that are far
// from it but not from its parent.
template <class Exponent>
void spread_fields(const Device& device, Sources sources, Lists<Targets> pulls, Exponent power) {
  const Pyramid pyramid = sources.pyramid;
  const Interpolation interpolation = Interpolation::get();
  const int scratch_size = max(kBatchScratch, 2 * pyramid.cell_size());
  for (int level = pyramid.levels - 1; level >= 0; --level)
    launch(device, sources.batch.maps(), pyramid.count(level), scratch_size, [=] __device__(Task task) {
      const Plan plan = sources.plans[task.map];
      if (level > plan.top_level) return;
      const Cell cell = pyramid.numbered(level, task.index);
      Real* field = pyramid.of(task.map, cell);
      if (level == plan.top_level)
        each_span(0, pyramid.cell_size(), [&](Span at) { store(field, at, reals(0)); });
      else
        pyramid.transfer(field, pyramid.of(task.map, cell.parent()), cell, /*is_upward=*/false, false, interpolation,
                         task.scratch);

      pulls.each_batch(task, plan.zone(cell.parent()), plan.zone(cell), 1, [&](const Targets& targets) {
        // Brings the weights to the calm pixels' scale.
        each_span(0, targets.points.count, [&](Span at) {
          const Reals ratio = load(targets.scales, at) / plan.centre_s;
          store(targets.weights, at, load(targets.weights, at) * ratio * power(ratio));
        });
        sync_lanes();
        each_span(0, pyramid.cell_size() / kTerms, [&](Span nodes) {
          const Ints index = nodes.index(), line = index / kNodes, plane = line / kNodes;
          const Vec3<Reals> node = pyramid.node(cell, convert<Real>(plane), convert<Real>(index - line * kNodes),
                                                convert<Real>(line - plane * kNodes));
          Reals sums[kTerms] = {};
          for (int i = 0; i < targets.points.count; ++i) {
            const Reals d = plan.distance(node, targets.points[i]);
            const Plan::Node at = plan.at_distance(d);
            const Reals even = targets.weights[i] * (1 - d) * at.ratio * power(at.ratio);
            const Reals square = at.v * at.v, fourth = square * square, odd = even * at.v;
            static_assert(kTerms == 8);
            const Reals low[4] = {even, odd, even * square, odd * square};
            GEOSKEL_UNROLL
            for (int k = 0; k < 4; ++k) sums[k] += low[k], sums[k + 4] += low[k] * fourth;
          }
          GEOSKEL_UNROLL
          for (int k = 0; k < kTerms; ++k)
            store_strided(field + k, nodes, kTerms, load_strided(field + k, nodes, kTerms) + sums[k]);
        });
      });
    });
}

// Adds to each calm pixel the pull of its tile's field, and that of the targets near the tile.
template <class Exponent>
void pull_calm_pixels(const Device& device, Sources sources, Lists<Targets> pulls, double r, Exponent power) {
  const Pyramid pyramid = sources.pyramid;
  const Interpolation interpolation = Interpolation::get();
  const Series series(r + 1);
  const int scratch_size = max(kBatchScratch, kSide * kNodeLine + kNodePlane);
  launch(device, sources.batch.maps(), Square::count(pyramid.shape), scratch_size, [=] __device__(Task task) {
    const Plan plan = sources.plans[task.map];
    if (plan.top_level < 0) return;
    const Map map = sources.batch.map(task.map);
    const Square square = Square::numbered(pyramid.shape, task.index);
    const Cell tile{0, square.z / kSide, square.top / kSide, square.left / kSide};

    const Real* plane = pyramid.of(task.map, tile);
    Real *columns = task.scratch, *slice = task.scratch + kSide * kNodeLine;
    if (pyramid.shape.is_deep()) {
      contract(slice, plane, 1, 1, kNodes, kNodePlane,
               [&](int, int i) { return interpolation.at_pixels[i][square.z % kSide]; });
      plane = slice;
    }
    contract(columns, plane, 1, square.columns, kNodes, kNodeLine,
             [&](int x, int i) { return interpolation.at_pixels[i][x]; });
    each_span(0, square.columns, [&](Span column) {
      Reals fields[kNodes][kTerms];
      GEOSKEL_UNROLL
      for (int i = 0; i < kNodes; ++i) {
        GEOSKEL_UNROLL
        for (int k = 0; k < kTerms; ++k)
          fields[i][k] = load_strided(columns + i * kTerms + k, column, kNodeLine) * series.coefficients[k];
      }
      GEOSKEL_NO_UNROLL
      for (int y = 0; y < square.rows; ++y) {
        const Span at = column + (square.origin + y * square.pitch);
        const Pixels pixels = map.read(at);
        const Reals h = plan.h(pixels);
        Reals pull{};
        GEOSKEL_UNROLL
        for (int k = kTerms - 1; k >= 0; --k) {
          Reals term{};
          GEOSKEL_UNROLL
          for (int i = 0; i < kNodes; ++i) term += interpolation.at_pixels[i][y] * fields[i][k];
          pull = pull * h + term;
        }
        map.add_gradient(at, plan.is_calm(pixels) ? -pull * (1 + h) * power(1 + h) * pixels.slope : reals(0));
      }
    });
    sync_lanes();

    pulls.each_batch(task, plan.zone(tile), Zone::nowhere(), 1, [&](const Targets& targets) {
      square.each([&](int cell, Span at) {
        const Pixels pixels = map.read(at);
        const Vec3<Reals> position{reals(Real(square.z)), square.y(cell), square.x(cell)};
        const Reals pull = pull_of_targets(targets, plan, position, pixels.p, pixels.rest + plan.eps, power);
        map.add_gradient(at, plan.is_calm(pixels) ? -pull * pixels.slope : reals(0));
      });
    });
  });
}

template <class Exponent>
void pull_outliers(const Device& device, Sources sources, Clusters clusters, Lists<Targets> pulls, Exponent power) {
  const int tasks = ceil_div(sources.batch.shape().pixels(), 8 * kLanes);
  launch(device, sources.batch.maps(), tasks, kBatchScratch, [=] __device__(Task task) {
    const Outliers outliers = sources.outliers.of(task.map);
    if (task.index * kLanes >= outliers.points.count) return;
    const Plan plan = sources.plans[task.map];
    const Map map = sources.batch.map(task.map);
    const Targets targets = pulls.of(task.map);
    each_group(task, tasks, outliers.points.count, kLanes, [&](Span at) {
      const Vec3<Reals> position = outliers.points.load_span(at);
      const Reals p = load(outliers.p, at), s = load(outliers.s, at);
      CompensatedSum pull;
      if (kIsFloat32 && plan.cluster_level >= 0) {
        pull.add(pull_of_clusters(task, clusters, pulls, plan, position, at.active(), p, s, power));
      } else {
        for (int first = 0; first < targets.points.count; first += kPlainTerms)
          pull.add(pull_of_targets(targets, plan, position, p, s, power, first));
      }
      const Scattered pixel{pixel_index(sources.batch.shape(), position), at.active()};
      map.add_gradient(pixel, -pull.sum * map.read(pixel).slope);
    });
  });
}

}  // namespace GEOSKEL_KERNELS
