// The later axes of the distance transform: for each x of a line, the least (x - c)^2 + height[c] over all c.
//
// The winning c never falls as x grows. Bisection finds it at the ends of each span of lanes, and a span then tries
// only the candidates between its ends' winners. That is about one candidate for each pixel, whatever the mask.
#pragma once

#include "primitives/spans.cuh"

namespace GEOSKEL_KERNELS {

template <bool kWinners>
struct Lowest {
  Reals value = reals(kInfinity);
  Reals winner{};

  // Candidates must come in rising order, so that the first wins a tie.
  __device__ void offer(Reals candidate, Reals position) {
    if (kWinners) winner = candidate < value ? position : winner;
    value = min(candidate, value);
  }
};

template <bool kWinners>
class Envelope {
  using Lowest = GEOSKEL_KERNELS::Lowest<kWinners>;

 public:
  // Where no height exceeds the square of this, looking at each pixel's neighbours is quicker.
  static constexpr int kNearby = 12;
  static constexpr int kUnroll = kIsGpu ? 8 : 4;

  __host__ __device__ static int scratch_size(int length) {
    return ceil_div(kNearby + padded(length) + ceil_div(length, kLanes) + 1, 4) * 4;
  }

  // height(span, fetch(span)) gives the heights, which may be infinite.
  template <class Fetch, class Height>
  __device__ Envelope(Real* scratch, int length, Fetch fetch, Height height)
      : heights_(scratch + kNearby), winners_(reinterpret_cast<int*>(heights_ + padded(length))), length_(length) {
    Reals tallest{};
    // The CPU starts from the first and last finite heights. On CUDA, finding them takes longer than it saves.
    Ints first = ints(kIsGpu ? 0 : length - 1), last = ints(kIsGpu ? length - 1 : 0);
    sync_lanes();
    each_fetched<4>(0, length, fetch, [&](Span at, const auto& fetched) {
      const Reals value = height(at, fetched);
      const Mask is_finite = kIsGpu ? Mask{} : at.active() & (value < kInfinity);
      first = is_finite ? min(first, at.index()) : first;
      last = is_finite ? at.index() : last;
      tallest = at.active() ? max(value, tallest) : tallest;
      store(heights_, at, value);
    });
    unrolled<ceil_div(kNearby, kLanes)>(
        [&](int i) { store(heights_, span(i * kLanes - kNearby, 0), reals(kInfinity)); });
    unrolled<kPaddingSpans>([&](int i) { store(heights_, span(length + i * kLanes), reals(kInfinity)); });
    const Real most = lane_max(tallest);
    reach_ = most < (kNearby + 1) * (kNearby + 1) ? int(sqrt(most)) : kNearby + 1;
    sync_lanes();
    if (reach_ > kNearby) bisect(lane_min(first), lane_max(last));
  }

  // Calls body(span, lowest) along the line.
  template <class Body>
  __device__ void each(Body body) const {
    GEOSKEL_NO_UNROLL
    for (int x = 0; x < length_; x += kLanes) body(span(x, length_), reach_ > kNearby ? between_winners(x) : nearby(x));
  }

 private:
  static constexpr int kPaddingSpans = 1 + ceil_div(kNearby, kLanes);

  __host__ __device__ static int padded(int length) { return length + kPaddingSpans * kLanes; }

  __device__ void bisect(int first, int last) {
    const int spans = ceil_div(unsigned(length_), kLanes);
    once([&] { winners_[0] = min(first, last), winners_[spans] = last; });
    for (int step = 1 << highest_bit((spans - 1) | 1); step; step >>= 1) {
      sync_lanes();
      GEOSKEL_NO_UNROLL
      for (int i = step; i < spans; i += 2 * step)
        store_once(winners_ + i, winner_at(i * kLanes, winners_[i - step], winners_[min(i + step, spans)]));
    }
    sync_lanes();
  }

  __device__ int winner_at(int x, int first, int last) const {
    if (first == last) return first;
    Reals least = reals(kInfinity), gap = convert<Real>(span(first - x).index());
    Ints winner = ints(first);
    GEOSKEL_NO_UNROLL
    for (int c = first; c <= last; c += kLanes, gap += Real(kLanes)) {
      const Reals candidate = gap * gap + load(heights_, span(c));
      winner = candidate < least ? ints(c) : winner;
      least = min(candidate, least);
    }
    return min(int(lane_min(least == lane_min(least) ? winner + lane_index() : ints(last))), last);
  }

  __device__ Lowest between_winners(int first_x) const {
    const int* ends = winners_ + unsigned(first_x) / kLanes;
    const int first = ends[0] & (kIsGpu ? -4 : -1);
    const Reals x = convert<Real>(span(first_x).index());
    Reals offset = x - Real(first);
    Lowest lowest;
    const Real *next = heights_ + first, *last = heights_ + ends[1];
    GEOSKEL_NO_UNROLL
    for (; next <= last; next += kUnroll, offset -= Real(kUnroll)) {
      Real heights[kUnroll];
      load_shared(heights, next);
      Lowest group{offset * offset + heights[0], x - offset};  // keeps the chain of dependent minima short
      unrolled<kUnroll - 1>([&](int i) {
        const Reals gap = offset - Real(i + 1);
        group.offer(gap * gap + heights[i + 1], x - gap);
      });
      lowest.offer(group.value, group.winner);
    }
    return lowest;
  }

  __device__ Lowest nearby(int first_x) const {
    const Reals x = convert<Real>(span(first_x).index());
    const auto height = [&](int i) { return load(heights_, span(first_x + i)); };
    Lowest lowest{height(0), x};
    Reals step = reals(1);
    GEOSKEL_NO_UNROLL
    for (int i = 1; i <= reach_; ++i, step += 1) {
      Lowest wider{height(-i) + step * step, x - step};
      wider.offer(lowest.value, lowest.winner), wider.offer(height(i) + step * step, x + step);
      lowest = wider;
    }
    return lowest;
  }

  Real* heights_;
  int* winners_;
  int length_, reach_;
};

}  // namespace GEOSKEL_KERNELS
