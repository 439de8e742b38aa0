// Each target's generalized mean: the far background from the moments (M2P), the near background directly (P2P), and
// the outliers. A lane takes a target.
#pragma once

#include "weighted_hausdorff/soft_minimum/clusters.cuh"
#include "weighted_hausdorff/soft_minimum/few_targets.cuh"

namespace GEOSKEL_KERNELS {

// A span of targets is too much work for one warp, so tasks that would otherwise be idle share it. Each leaves its sum
// in `shares`, and the last to arrive adds them up.
struct Sharing {
  static constexpr int kMostSharers = kIsGpu ? 32 : 1;

  int tasks, counters;
  int* arrivals;
  Real* shares;

  Sharing(Workspace& work, int64_t maps, const PointLists& targets, Shape shape) {
    tasks = tasks_for_list(targets, shape, kLanes) * min(kMostSharers, ceil_div(shape.pixels(), 2048));
    counters = kIsGpu ? tasks / 2 : 0;
    arrivals = work.take<int>(maps * counters);
    shares = work.take<Real>(counters ? maps * tasks * 2 * kLanes : 0);
  }

  // A power of two.
  __device__ int sharers(int targets) const {
    int sharers = 1;
    while (sharers < kMostSharers && 2 * sharers * ceil_div(max(targets, 1), kLanes) <= tasks) sharers *= 2;
    return sharers;
  }

  // Returns whether this member is the last, and so has the whole sum.
  template <class Exponent>
  __device__ bool join(ScaledSum<Exponent>& sum, const Task& task, Member member) const {
    if (member.count == 1) return true;
    Real* first = shares + (task.flat - member.rank) * 2 * kLanes;
    store(first, span(2 * member.rank * kLanes), sum.scale),
        store(first, span((2 * member.rank + 1) * kLanes), sum.total.sum);
    if (!is_last_to_arrive(arrivals + task.map * counters + task.index / member.count, member.count)) return false;
    sum = {sum.power};
    sum.merge_all(member.count, {},
                  [&](int rank, bool is_sum) { return load(first, span((2 * rank + is_sum) * kLanes)); });
    return true;
  }
};

// Leaves each target's scale and weight for the gradient.
template <class Exponent>
struct EvaluateTargets : Multipole<Exponent> {
  using Sum = ScaledSum<Exponent>;
  static constexpr int kRegisters = 128;

  Clusters clusters;
  RunSums run_sums;
  Sharing sharing;
  Real weight;
  Real* parts;

  Tasks tasks() const { return {sharing.tasks, max(kBatchScratch, 2 * kSquare)}; }

  __device__ void operator()(const Task& task) const {
    const Map map = this->batch.map(task.map);
    const WeightedTargets targets = this->targets.of(task.map);
    const int count = targets.points.count, sharers = sharing.sharers(count);
    const Member member{task.index & (sharers - 1), sharers}, group{task.index / sharers, sharing.tasks / sharers};
    if (group.rank >= group.count || group.rank * kLanes >= count) return store_once(parts + task.flat, Real(0));
    // Whoever finishes a span stores its first member's part, or the order of the sum would vary.
    if (member.rank > 0) store_once(parts + task.flat, Real(0));

    const Plan plan = this->plans[task.map];
    const Real share = weight * map.info.diagonal / Real(count);
    CompensatedSum means;
    for (int first = group.rank * kLanes; first < count; first += group.count * kLanes) {
      const Span at = span(first, count);
      Sum sum = sum_for(task, member, map, plan, at, targets.points.load_span(at));
      if (!sharing.join(sum, task, member)) return;
      const Reals total = at.active() ? sum.total.sum : reals(1);
      const Reals stretch = share * exp(log(total * map.info.per_pixel) / -this->power.exponent);
      means.add(at.active() ? sum.scale * stretch : reals(0));
      store(targets.scales, at, sum.scale), store(targets.weights, at, stretch / total);
    }
    store_once(parts + task.flat - member.rank, lane_sum(means.sum));
  }

  __device__ Sum sum_for(const Task& task, Member member, const Map& map, const Plan& plan, Span at,
                         const Vec3<Reals>& targets) const {
    Sum sum{this->power};
    if (has_few_targets(map.info)) {
      sum.merge_all(run_sums.runs, member, [&](int run, bool is_sum) {
        const Reals value = load(is_sum ? run_sums.sums(task.map, run) : run_sums.scales(task.map, run), at);
        return at.active() ? value : reals(1);
      });
      return sum;
    }
    if (kIsFloat32 && plan.top_level >= 0) {
      sum.scale = reals(plan.centre_s);
      const auto far = [&](Cell cell, int number) { sum.total.add(from_moments(task, plan, cell, number, targets)); };
      const auto near = [&](Cell tile, int) {
        each_square_of_tile(this->expansions.shape, tile.corner(), [&](const Square& square) {
          sum.total.add(from_pixels(task, map, plan, square, targets, sum));
        });
      };
      this->expansions.visit(plan.top_level, 0, plan.zone_radius, targets, at.active(), member, far, near);
    }
    if (kIsFloat32 && plan.cluster_level >= 0)
      add_clustered(sum, task, member, this->outliers, clusters, plan, targets, at.active());
    else
      this->outliers.each_batch(task.map, task.scratch, member,
                                [&](const Outliers& some) { add_outliers(sum, some, plan, targets); });
    return sum;
  }

  __device__ Reals from_moments(const Task& task, const Plan& plan, Cell cell, int number,
                                const Vec3<Reals>& targets) const {
    const Expansions& expansions = this->expansions;
    const auto rows = several<kNodes>(
        [&](int y) { return squared((expansions.node<Real>(cell, 0, Real(y), 0).y - targets.y) * plan.spacing.y); });
    Reals total{};
    for (int z = 0; z < expansions.node_planes(); ++z) {
      sync_lanes();
      const Real* moments =
          stage<kNodePlane>(task.scratch, expansions.of(task.map, number) + z * kNodePlane, kNodePlane);
      sync_lanes();
      const Reals depth = squared((expansions.node<Real>(cell, Real(z), 0, 0).z - targets.z) * plan.spacing.z);
      GEOSKEL_NO_UNROLL
      for (Real x = 0; x < kNodes; ++x, moments += kNodeLine) {
        const Reals line = depth + squared((expansions.node<Real>(cell, 0, 0, x).x - targets.x) * plan.spacing.x);
        Reals sum{};
        unrolled<kNodes>([&](int y) {
          const Plan::Node at = plan.at_distance(quick_sqrt(line + rows[y]));
          Real terms[kTerms];
          load_shared(terms, moments + y * kTerms);
          Reals series = reals(terms[kTerms - 1]);
          unrolled<kTerms - 1>([&](int k) { series = series * at.v + terms[kTerms - 2 - k]; });
          sum += this->power(at.ratio) * series;
        });
        total += sum;
      }
    }
    return total;
  }

  // Pixels off the background get a cost so high that they add nothing.
  __device__ Reals from_pixels(const Task& task, const Map& map, const Plan& plan, const Square& square,
                               const Vec3<Reals>& targets, const Sum& sum) const {
    Real *s = task.scratch, *p = task.scratch + kSquare;
    sync_lanes();
    square.each_batch<4>([&](int first) {
      const auto pixels = map.read_part<4>(square, first);
      unrolled<4>([&](int i) {
        const Span at = span((first + i) * kLanes);
        store(s, at, plan.is_background(pixels[i]) ? pixels[i].rest + plan.eps : reals(Sum::kAbsent));
        store(p, at, pixels[i].p);
      });
    });
    sync_lanes();

    const Reals depth = squared((Real(square.z) - targets.z) * plan.spacing.z);
    const auto columns =
        several<kSide>([&](int x) { return depth + squared((Real(square.left + x) - targets.x) * plan.spacing.x); });
    Reals total{};
    GEOSKEL_NO_UNROLL
    for (int y = 0; y < square.rows; ++y) {
      const Reals row = squared((Real(square.top + y) - targets.y) * plan.spacing.y);
      Reals line{};
      unrolled<kSide / 4>([&](int part) {
        Real some_s[4], some_p[4];
        load_shared(some_s, s + y * kSide + 4 * part), load_shared(some_p, p + y * kSide + 4 * part);
        line += sum.sum_of_ratios(
            several<4>([&](int i) { return some_s[i] + some_p[i] * quick_sqrt(row + columns[4 * part + i]); }));
      });
      total += line;
    }
    return total;
  }
};

}  // namespace GEOSKEL_KERNELS
