// The gradient, which is the forward pass transposed: the downward pass of a multipole method whose sources are the
// targets. Each pixel and each node gathers, so no two tasks add to the same place.
#pragma once

#include "weighted_hausdorff/soft_minimum/clusters.cuh"

namespace GEOSKEL_KERNELS {

// Replaces each cell's moments by a local expansion: its parent's (L2L), and that of the targets that are far from it
// but not from its parent (P2L). A team shares out the targets.
template <class Exponent>
struct FormLocalExpansions : Multipole<Exponent> {
  static constexpr int kRegisters = 80;

  Interpolation interpolation;
  int level;

  Tasks tasks() const {
    const Expansions& expansions = this->expansions;
    if (level < 0) return {0};
    return {expansions.count(level), kBatchScratch + expansions.cell_size(),
            level == 0 && expansions.levels > 1 ? 1 : kTeam};
  }

  __device__ void operator()(const Task& task) const {
    const Expansions& expansions = this->expansions;
    const Plan plan = this->plans[task.map];
    if (!kIsFloat32 || level > plan.top_level) return;
    const Cell cell = expansions.numbered(level, task.index);
    const int size = expansions.cell_size();
    Real* own = task.scratch + kBatchScratch;
    if (level < plan.top_level && task.member.rank == task.member.count - 1)
      expansions.transfer<false>(own, expansions.of(task.map, cell.parent()), cell, interpolation, own);
    else
      each_span(0, size, [&](Span at) { store(own, at, reals(0)); });

    this->targets.each_batch(task.map, task.scratch, task.member, plan.zone(cell.parent()), plan.zone(cell),
                             [&](const WeightedTargets& targets) { add_targets(own, plan, cell, targets); });
    sync_team(task);
    Real* local = expansions.of(task.map, cell);
    each_span(0, size, task.member, [&](Span at) {
      Reals sum{};
      for (int rank = 0; rank < task.member.count; ++rank) sum += load(task.scratch_of(rank) + kBatchScratch, at);
      store(local, at, sum);
    });
  }

  __device__ void add_targets(Real* local, const Plan& plan, Cell cell, const WeightedTargets& targets) const {
    // Brings the weights to the background's scale.
    each_span(0, targets.points.count, [&](Span at) {
      const Reals ratio = quick_divide(load(targets.scales, at), reals(plan.centre_s));
      store(targets.weights, at, load(targets.weights, at) * ratio * this->power(ratio));
    });
    sync_lanes();
    each_span(0, this->expansions.cell_size() / kTerms, [&](Span nodes) {
      const Ints index = nodes.index(), line = index / kNodes, plane = line / kNodes;
      const Vec3<Reals> node = this->expansions.node(cell, convert<Real>(plane), convert<Real>(index - line * kNodes),
                                                     convert<Real>(line - plane * kNodes));
      Several<Reals, kTerms> sums{};
      in_groups<kInFlight<4>, Exponent>(targets.points.count, [&](auto size, int start) {
        const SomePoints<size()> some(targets.points, targets.scales, targets.weights, start);
        const auto d = some.distances(plan, node);
        unrolled<size()>([&](int i) {
          const Plan::Node at = plan.at_distance(d[i]);
          const Reals even = some.second[i] * (1 - d[i]) * at.ratio * this->power(at.ratio), odd = even * at.v;
          const Reals square = at.v * at.v, fourth = square * square;
          static_assert(kTerms == 8);
          const Reals powers[4] = {reals(1), square, fourth, fourth * square};
          unrolled<4>([&](int k) { sums[2 * k] += even * powers[k], sums[2 * k + 1] += odd * powers[k]; });
        });
      });
      unrolled<kTerms>([&](int k) { sums[k] += load_strided(local + k, nodes, kTerms); });
      unrolled<kTerms>([&](int k) { store_strided(local + k, nodes, kTerms, sums[k]); });
    });
  }
};

// Gives each background pixel its tile's local expansion (L2P), and the targets near the tile (P2P).
template <class Exponent>
struct AddBackgroundGradient : Multipole<Exponent> {
  static constexpr int kRegisters = 128;

  Interpolation interpolation;
  Series series;  // of r + 1

  Tasks tasks() const {
    const bool is_needed = this->batch.gradient && this->expansions.levels;
    return {is_needed ? Square::count(this->expansions.shape) : 0, kSquare + kSide * kColumnPitch + kNodePlane};
  }

  __device__ void operator()(const Task& task) const {
    const Plan plan = this->plans[task.map];
    if (!kIsFloat32 || plan.top_level < 0) return;
    const Map map = this->batch.map(task.map);
    const Square square = Square::numbered(this->expansions.shape, task.index);
    const Cell tile{0, square.z / kSide, square.top / kSide, square.left / kSide};
    Real *far = task.scratch, *rest = far + kSquare;
    // A warp keeps all the square in registers. The CPU takes it a few spans at a time, and keeps the sums in scratch.
    constexpr int kSpans = kIsGpu ? kSquareSpans : 4;
    const auto each_part = [&](auto body) {
      square.each_batch<kSpans>([&](int first) { body(first, map.read_part<kSpans>(square, first)); });
    };
    each_part([&](int first, const Several<Pixels, kSpans>& pixels) {
      unrolled<kSpans>([&](int i) { store(far, span((first + i) * kLanes), plan.h(pixels[i])); });
    });
    evaluate(far, this->expansions.of(task.map, tile), square, rest);

    this->targets.each_batch(task.map, rest, {}, plan.zone(tile), Zone::nowhere(), [&](const WeightedTargets& targets) {
      each_part([&](int first, const Several<Pixels, kSpans>& pixels) {
        Several<Reals, kSpans> sums{};
        GEOSKEL_NO_UNROLL
        for (int j = 0; j < targets.points.count; ++j) {
          const Vec3<Real> target = targets.points[j];
          const auto d =
              plan.distances<kSpans>([&](int i) { return square.position(first + i); }, [&](int) { return target; });
          unrolled<kSpans>([&](int i) {
            sums[i] += descent(targets.scales[j], targets.weights[j], d[i], pixels[i].p, pixels[i].rest + plan.eps,
                               this->power);
          });
        }
        unrolled<kSpans>(
            [&](int i) { store(far, span((first + i) * kLanes), load(far, span((first + i) * kLanes)) + sums[i]); });
      });
    });

    each_part([&](int first, const Several<Pixels, kSpans>& pixels) {
      const auto at = [&](int i) { return only(square.at(first + i), plan.is_background(pixels[i])); };
      const auto earlier = several<kSpans>([&](int i) { return load(map.gradient, at(i)); });
      unrolled<kSpans>([&](int i) {
        const Reals derivative = -load(far, span((first + i) * kLanes)) * pixels[i].slope;
        map.write_gradient(at(i), plan.is_background(pixels[i]) ? derivative : reals(0), earlier[i]);
      });
    });
  }

  // Replaces each pixel's h by the local expansion's value there.
  __device__ void evaluate(Real* hs, const Real* local, const Square& square, Real* scratch) const {
    Real *columns = scratch, *slice = scratch + kSide * kColumnPitch;
    if (this->expansions.shape.is_deep()) {
      contract<1, kNodes, kNodePlane>(slice, local, 1,
                                      [&](int, int i) { return interpolation.at_pixels[i][square.z % kSide]; });
      local = slice;
    }
    contract<kSide, kNodes, kNodeLine, kColumnPitch>(columns, local, 1,
                                                     [&](int x, int i) { return interpolation.at_pixels[i][x]; });
    each_span(0, kSide, [&](Span column) {
      const auto nodes = several<kNodeLine>([&](int i) { return load_strided(columns + i, column, kColumnPitch); });
      GEOSKEL_NO_UNROLL
      for (int y = 0; y < square.rows; ++y) {
        const Reals h = load(hs + y * kSide, column);
        Reals sum{};
        unrolled<kTerms>([&](int from_last) {
          const int k = kTerms - 1 - from_last;
          Reals term{};
          unrolled<kNodes>([&](int i) { term += interpolation.at_pixels[i][y] * nodes[i * kTerms + k]; });
          sum = sum * h + term * series.coefficients[k];
        });
        store(hs + y * kSide, column, sum * (1 + h) * this->power(1 + h));
      }
    });
    sync_lanes();
  }
};

template <class Exponent>
struct AddOutliersGradient : Multipole<Exponent> {
  static constexpr int kRegisters = 128;

  Clusters clusters;

  __host__ __device__ int groups() const { return ceil_div(this->outliers.boxed.lists.capacity, 8 * kLanes); }
  Tasks tasks() const { return {this->batch.gradient ? groups() : 0, kBatchScratch}; }

  __device__ void operator()(const Task& task) const {
    const Outliers outliers = this->outliers.of(task.map);
    if (task.index * kLanes >= outliers.points.count) return;
    const Plan plan = this->plans[task.map];
    each_span(0, outliers.points.count, {task.index, groups()}, [&](Span at) {
      const Vec3<Reals> position = outliers.points.load_span(at);
      const Reals p = load(outliers.p, at), s = load(outliers.s, at);
      CompensatedSum sum;
      if (kIsFloat32 && plan.cluster_level >= 0)
        sum.add(clustered_descent(task, clusters, this->targets, plan, position, at.active(), p, s, this->power));
      else
        this->targets.each_batch(task.map, task.scratch, {}, [&](const WeightedTargets& some) {
          sum.add(descent(some, plan, position, p, s, this->power));
        });
      const Map map = this->batch.map(task.map);
      const Scattered pixel{pixel_index(this->batch.shape(), position), at.active()};
      map.add_gradient(pixel, -sum.sum * map.read(pixel).slope);
    });
  }
};

}  // namespace GEOSKEL_KERNELS
