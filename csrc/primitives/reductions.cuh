// Sums and other folds over lanes, arrays and teams. Each runs in a fixed order, so that results repeat to the bit.
#pragma once

#include "primitives/spans.cuh"

namespace GEOSKEL_KERNELS {

struct Add {
  static constexpr Real kNone = 0;
  __device__ static Reals pair(Reals a, Reals b) { return a + b; }
  __device__ static Real lanes(Reals value) { return lane_sum(value); }
};

struct Smallest {
  static constexpr Real kNone = kInfinity;
  __device__ static Reals pair(Reals a, Reals b) { return min(a, b); }
  __device__ static Real lanes(Reals value) { return lane_min(value); }
};

struct Largest {
  static constexpr Real kNone = -kInfinity;
  __device__ static Reals pair(Reals a, Reals b) { return max(a, b); }
  __device__ static Real lanes(Reals value) { return lane_max(value); }
};

// Folds, lane by lane, the values of the team's members from `first` to before `end`. All members must call it.
template <class Fold>
__device__ inline Reals fold_members(const Task& task, Reals value, int first, int end) {
  if (task.member.count == 1) return first < end ? value : reals(Fold::kNone);
  store(task.mailbox, span(task.member.rank * kLanes), value);
  sync_team(task);
  Reals folded = reals(Fold::kNone);
  unrolled<kTeam>([&](int rank) {
    if (rank >= first && rank < end) folded = Fold::pair(folded, load(task.mailbox, span(rank * kLanes)));
  });
  sync_team(task);
  return folded;
}

template <class Fold>
__device__ inline Reals fold_team(const Task& task, Reals value) {
  return fold_members<Fold>(task, value, 0, task.member.count);
}

// Also a barrier for the team.
__device__ inline bool any_in_team(const Task& task, Mask mask) {
  sync_lanes();
  return any(fold_team<Largest>(task, ones_where(mask)) > 0);
}

// Kahan's sum, for when the number of terms grows with the map.
struct CompensatedSum {
  Reals sum{}, excess{};

  __device__ void add(Reals term) {
    Reals corrected = term - excess, next = sum + corrected;
    excess = abs(next) < kInfinity ? (next - sum) - corrected : reals(0);
    sum = next;
  }
  __device__ void scale(Reals factor) { sum *= factor, excess *= factor; }
};

// The sum of this member's share of `values`, lane by lane.
GEOSKEL_OUT_OF_LINE __device__ inline Reals share_of_sum(const Real* values, int size, Member member = {}) {
  constexpr int kBatch = 8;
  CompensatedSum total;
  GEOSKEL_NO_UNROLL
  for (int first = member.rank * kBatch * kLanes; first < size; first += member.count * kBatch * kLanes) {
    Reals batch{};
    unrolled<kBatch>([&](int i) {
      if (kIsGpu || first + i * kLanes < size) batch += load(values, span(first + i * kLanes, size));
    });
    total.add(batch);
  }
  return total.sum;
}

// The task's whole team must call it.
__device__ inline Real sum_of(const Task& task, const Real* values, int size) {
  return lane_sum(fold_team<Add>(task, share_of_sum(values, size, task.member)));
}

}  // namespace GEOSKEL_KERNELS
