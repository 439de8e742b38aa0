// The soft minimum's gradient: the forward pass transposed. Each pixel and each node gathers from the
// targets, so no two tasks add to the same place.
#pragma once

#include "weighted_hausdorff/soft_minimum/forward.cuh"

namespace GEOSKEL_KERNELS {

// The bounding box of each kBoxed consecutive targets, with which a cell skips most of a long list.
struct Boxes {
  static constexpr int kBoxed = 32;
  PointLists lows, highs;
};

inline Boxes box_targets(Workspace& work, Batch batch, PointLists targets) {
  const int capacity = ceil_div(targets.capacity, Boxes::kBoxed),
            tasks = tasks_for_list(targets, batch.shape(), Boxes::kBoxed);
  const Boxes boxes{{work, batch.maps(), capacity, targets.z != nullptr},
                    {work, batch.maps(), capacity, targets.z != nullptr}};
  launch(work.device, batch.maps(), tasks, [=] __device__(Task task) {
    const Points points = targets.of(task.map), lows = boxes.lows.starting(task.map, 0),
                 highs = boxes.highs.starting(task.map, 0);
    for (int box = task.index; box * Boxes::kBoxed < points.count; box += tasks) {
      const auto bound = [&](const Real* coordinates, Real* lows, Real* highs) {
        Reals low = reals(kInfinity), high = reals(-kInfinity);
        each_span(box * Boxes::kBoxed, min((box + 1) * Boxes::kBoxed, points.count), [&](Span at) {
          const Reals value = load(coordinates, at);
          low = at.active() ? min(value, low) : low, high = at.active() ? max(value, high) : high;
        });
        store_once(lows + box, lane_min(low));
        store_once(highs + box, lane_max(high));
      };
      if (points.z) bound(points.z, lows.z, highs.z);
      bound(points.y, lows.y, highs.y);
      bound(points.x, lows.x, highs.x);
    }
  });
  return boxes;
}

// Some targets in scratch, with their weights brought to the calm pixels' scale.
struct Staged {
  static constexpr int kBatch = 128, kCapacity = kBatch + Boxes::kBoxed, kScratch = 4 * kCapacity;
  Points points;
  Real* weights;
};

// Calls body(staged) on batches of the targets that lie in `outer` but not in `inner`.
template <class Exponent, class Body>
__device__ inline void each_batch(const Task& task, const Pulls& pulls, const Boxes& boxes, const Plan& plan,
                                  Zone outer, Zone inner, Exponent power, Body body) {
  const Points points = pulls.targets.of(task.map);
  const Points lows = boxes.lows.starting(task.map, 0), highs = boxes.highs.starting(task.map, 0);
  const int64_t list = task.map * pulls.targets.capacity;
  const auto slot = [&](int i) { return task.scratch + i * Staged::kCapacity; };
  Staged staged{{points.z ? slot(0) : nullptr, slot(1), slot(2), 0}, slot(3)};
  const auto stage = [&](Span at) {
    const Vec3<Reals> some = points.load_span(at);
    const Mask chosen = at.active() & outer.holds(some) & !inner.holds(some);
    if (!any(chosen)) return;
    const Reals ratio = load(pulls.scales + list, at) / plan.centre_s;
    store_packed(staged.weights + staged.points.count, chosen, load(pulls.weights + list, at) * ratio * power(ratio));
    staged.points.append(chosen, some);
  };

  const int box_count = ceil_div(points.count, Boxes::kBoxed);
  uint32_t bits = 0;
  for (int next = 0, first = 0; next < box_count || bits;) {
    while (staged.points.count < Staged::kBatch && (bits || next < box_count)) {
      if (bits) {
        const int box = first + lowest_bit(bits);
        each_span(box * Boxes::kBoxed, min((box + 1) * Boxes::kBoxed, points.count), stage);
        bits &= bits - 1;
      } else {
        const Span at = span(first = next, box_count);
        bits = ballot(at.active() & outer.touches(lows.load_span(at), highs.load_span(at)));
        next += kLanes;
      }
    }
    sync_lanes();
    if (staged.points.count) body(staged);
    sync_lanes();
    staged.points.count = 0;
  }
}

// Replaces each cell's moments by the targets' pull on its nodes: its parent's, and that of the targets that
// are far from it but not from its parent.
template <class Exponent>
void spread_fields(const Device& device, Sources sources, Pulls pulls, Boxes boxes, Exponent power) {
  const Pyramid pyramid = sources.pyramid;
  const Interpolation interpolation = Interpolation::get();
  const int scratch_size = max(Staged::kScratch, 2 * pyramid.cell_size());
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

      each_batch(task, pulls, boxes, plan, plan.zone(cell.parent()), plan.zone(cell), power, [&](const Staged& staged) {
        each_span(0, pyramid.cell_size() / kTerms, [&](Span nodes) {
          const Ints index = nodes.index(), line = index * 205 >> 10,
                     plane = line * 205 >> 10;  // divided by 5
          const Vec3<Reals> node = pyramid.node(cell, convert<Real>(plane), convert<Real>(index - line * kNodes),
                                                convert<Real>(line - plane * kNodes));
          Reals sums[kTerms] = {};
          for (int i = 0; i < staged.points.count; ++i) {
            const Reals d = plan.distance(node, staged.points[i], staged.points.z);
            const Plan::Node at = plan.at_distance(d);
            const Reals even = staged.weights[i] * (1 - d) * at.ratio * power(at.ratio);
            const Reals square = at.v * at.v, fourth = square * square, odd = even * at.v;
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
void pull_calm_pixels(const Device& device, Sources sources, Pulls pulls, Boxes boxes, double r, Exponent power) {
  const Pyramid pyramid = sources.pyramid;
  const Interpolation interpolation = Interpolation::get();
  const Series series(r + 1);
  const int scratch_size = max(Staged::kScratch, kSide * kNodeLine + kNodePlane);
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

    each_batch(task, pulls, boxes, plan, plan.zone(tile), Zone::nowhere(), power, [&](const Staged& staged) {
      square.each([&](int cell, Span at) {
        const Pixels pixels = map.read(at);
        const Vec3<Reals> position{reals(Real(square.z)), square.y(cell), square.x(cell)};
        Reals pull{};
        for (int i = 0; i < staged.points.count; ++i) {
          const Reals d = plan.distance(position, staged.points[i], staged.points.z);
          const Reals ratio = quick_divide(reals(plan.centre_s), pixels.rest + plan.eps + pixels.p * d);
          pull += staged.weights[i] * (1 - d) * ratio * power(ratio);
        }
        map.add_gradient(at, plan.is_calm(pixels) ? -pull * pixels.slope : reals(0));
      });
    });
  });
}

template <class Exponent>
void pull_outliers(const Device& device, Sources sources, Pulls pulls, Exponent power) {
  constexpr int kBatch = 256;  // terms in a plain sum
  const Outliers outliers = sources.outliers;
  const int tasks = ceil_div(outliers.lists.capacity, 4 * kLanes);
  launch(device, sources.batch.maps(), tasks, [=] __device__(Task task) {
    const Points points = outliers.lists.of(task.map);
    if (task.index * kLanes >= points.count) return;
    const Points targets = pulls.targets.of(task.map);
    const Plan plan = sources.plans[task.map];
    const Map map = sources.batch.map(task.map);
    const Real *scales = pulls.scales + task.map * pulls.targets.capacity,
               *weights = pulls.weights + task.map * pulls.targets.capacity;
    each_group(task, tasks, points.count, kLanes, [&](Span at) {
      const Vec3<Reals> position = points.load_span(at);
      const Reals p = load(outliers.p + task.map * outliers.lists.capacity, at);
      const Reals s = load(outliers.s + task.map * outliers.lists.capacity, at);
      CompensatedSum total;
      for (int first = 0; first < targets.count; first += kBatch) {
        Reals pull{};
        for (int i = first; i < min(first + kBatch, targets.count); ++i) {
          const Reals d = plan.distance(position, targets[i], targets.z);
          const Reals ratio = quick_divide(reals(scales[i]), s + p * d);
          pull += weights[i] * (1 - d) * ratio * power(ratio);
        }
        total.add(pull);
      }
      const Scattered pixel{pixel_index(sources.batch.shape(), position), at.active()};
      map.add_gradient(pixel, -total.sum * map.read(pixel).slope);
    });
  });
}

}  // namespace GEOSKEL_KERNELS
