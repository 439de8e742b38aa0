// The later axes of the distance transform: for each x of a line, the least (x - c)^2 + height[c] over all c.
//
// The winning c never falls as x grows. Bisection finds it at the ends of each span of lanes, and a span then tries
// only the candidates between its ends' winners. That is about one candidate for each pixel, whatever the mask.
#pragma once

#include "core/lanes.cuh"

namespace GEOSKEL_KERNELS {

struct Lowest {
  Reals value = reals(kInfinity);
  Reals winner{};

  // Candidates must come in rising order, so that the first wins a tie.
  __device__ void offer(Reals candidate, Reals position) {
    winner = candidate < value ? position : winner;
    value = min(candidate, value);
  }
};

class Envelope {
 public:
  // Where no height exceeds the square of this, looking at each pixel's neighbours is quicker.
  static constexpr int kNearby = 12;
  static constexpr int kUnroll = 4;

  static int scratch_size(int length) { return kNearby + padded(length) + ceil_div(length, kLanes) + 1; }

  // height(span) gives the heights, which may be infinite.
  template <class Height>
  __device__ Envelope(Real* scratch, int length, Height height)
      : heights_(scratch + kNearby), winners_(heights_ + padded(length)), length_(length) {
    Reals tallest{};
    Ints first = ints(length - 1), last{};  // of the finite heights
    each_span_quickly(0, length, [&](Span at) {
      const Reals value = height(at);
      const Mask is_finite = at.active() & (value < kInfinity);
      first = is_finite ? min(first, at.index()) : first;
      last = is_finite ? at.index() : last;
      tallest = at.active() ? max(value, tallest) : tallest;
      store(heights_, at, value);
    });
    each_span(-kNearby, 0, [&](Span at) { store(heights_, at, reals(kInfinity)); });
    each_span(length, padded(length), [&](Span at) { store(heights_, at, reals(kInfinity)); });
    reach_ = int(sqrt(min(lane_max(tallest), Real((kNearby + 1) * (kNearby + 1)))));
    sync_lanes();
    if (reach_ > kNearby) bisect(lane_min(first), lane_max(last));
  }

  // Calls body(span, lowest) along the line.
  template <class Body>
  __device__ void each(Body body) const {
    for (int x = 0; x < length_; x += kLanes) body(span(x, length_), reach_ > kNearby ? between_winners(x) : nearby(x));
  }

 private:
  __host__ __device__ static int padded(int length) { return ceil_div(length, kLanes) * kLanes + kLanes + kNearby; }

  __device__ void bisect(int first, int last) {
    const int spans = ceil_div(length_, kLanes);
    store_once(winners_, Real(min(first, last)));
    store_once(winners_ + spans, Real(last));
    int step = 1;
    while (2 * step < spans) step *= 2;
    for (; step; step /= 2) {
      sync_lanes();
      for (int i = step; i < spans; i += 2 * step)
        store_once(winners_ + i,
                   winner_at(Real(i * kLanes), int(winners_[i - step]), int(winners_[min(i + step, spans)])));
    }
    sync_lanes();
  }

  __device__ Real winner_at(Real x, int first, int last) const {
    if (first == last) return Real(first);
    Lowest lowest{reals(kInfinity), reals(Real(first))};
    for (int c = first; c <= last; c += kLanes) {
      Reals position = convert<Real>(span(c).index());
      lowest.offer((position - x) * (position - x) + load(heights_, span(c)), position);
    }
    Real least = lane_min(lowest.value);
    return min(lane_min(lowest.value == least ? lowest.winner : reals(kInfinity)), Real(last));
  }

  __device__ Lowest between_winners(int first_x) const {
    const int first = int(winners_[first_x / kLanes]), last = int(winners_[first_x / kLanes + 1]);
    const Reals x = convert<Real>(span(first_x).index());
    Reals offset = x - Real(first);
    Lowest lowest;
    for (int c = first; c <= last; c += kUnroll, offset -= Real(kUnroll)) {
      Lowest group;  // keeps the chain of dependent minima short
      GEOSKEL_UNROLL
      for (int i = 0; i < kUnroll; ++i) {
        Reals gap = offset - Real(i), candidate = gap * gap + heights_[c + i];
        if (i == 0)
          group = {candidate, x - gap};
        else
          group.offer(candidate, x - gap);
      }
      lowest.offer(group.value, group.winner);
    }
    return lowest;
  }

  __device__ Lowest nearby(int first_x) const {
    const Reals x = convert<Real>(span(first_x).index());
    Lowest lowest;
    for (int shift = -reach_; shift <= reach_; ++shift)
      lowest.offer(load(heights_, span(first_x + shift)) + Real(shift * shift), x + Real(shift));
    return lowest;
  }

  Real *heights_, *winners_;
  int length_, reach_;
};

}  // namespace GEOSKEL_KERNELS
