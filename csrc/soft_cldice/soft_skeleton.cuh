// The soft skeleton and its gradient. With E_0 the map and E_(j+1) the erosion of E_j, round j peels off d_j = E_j -
// dilate(E_(j+1)), and the skeleton is 1 - the product of all (1 - d_j).
//
// Erosion and dilation only choose among pixels, so each d_j is the difference of two pixels of the map. The gradient
// therefore needs no pass backwards: a second run of the rounds follows each value's source, and adds to those two.
#pragma once

#include "core/labels.cuh"
#include "primitives/reductions.cuh"
#include "soft_cldice/windows.cuh"

namespace GEOSKEL_KERNELS {

// The rounds of one launch.
struct Rounds {
  Windows windows;
  int total, launches, number = 0;

  __host__ __device__ int first() const { return number * windows.steps; }

  __device__ int count() const { return min(windows.steps, total - first()); }
  __device__ bool are_last() const { return number == launches - 1; }
};

// E_j between launches. Windows read each other's cores, so launches take turns with two buffers.
template <class T>
struct Carried {
  T *start, *buffers[2];

  Carried(Workspace& work, T* start, int64_t size, int launches)
      : start(start), buffers{work.take<T>(launches > 1 ? size : 0), work.take<T>(launches > 2 ? size : 0)} {}

  __device__ const T* in(const Rounds& rounds) const { return rounds.number ? buffers[1 - rounds.number % 2] : start; }
  __device__ T* out(const Rounds& rounds) const { return buffers[rounds.number % 2]; }
};

// E_j and E_(j+1) in a window, and with kSources the pixel that each value came from. A cell keeps its own value in a
// tie; otherwise the first neighbour in memory wins.
template <bool kSources>
struct Erosions {
  // A span more than the planes, so that a row's last span can be read whole.
  __host__ __device__ static int size(const Windows& windows) { return (kSources ? 4 : 2) * windows.cells + kLanes; }
  static int scratch_size(const Windows& windows) { return ceil_div(size(windows), kTeam); }

  const Task& task;
  const Windows& windows;
  Window window;
  Real *current, *next;

  // Calls read(cells, pixels) to fill `current`.
  template <class Read>
  __device__ Erosions(const Task& task, const Rounds& rounds, int index, Read read)
      : task(task),
        windows(rounds.windows),
        window(windows, index, task.member),
        current(task.scratch_of(0)),
        next(current + windows.cells) {
    each_span_quickly(0, size(windows), task.member, [&](Span at) { store(current, at, reals(kNaN)); });
    sync_team(task);
    window.each_pixel(rounds.count() + 1, [&](Span cells, Span pixels) { read(*this, cells, pixels); });
    sync_team(task);
  }

  __device__ Int* sources(Real* values) const { return reinterpret_cast<Int*>(values + 2 * windows.cells); }

  // Fills `next` as far as `reach` from the core. Returns where this member left something.
  __device__ Mask erode(int reach) const {
    Reals most{};
    window.each_cell(reach, [&](Span at) {
      const Reals own = load(current, at);
      Reals least = own;
      Ints source = kSources ? load_raw(sources(current), at) : Ints{};
      windows.each_in_cross([&](int offset) {
        const Reals value = load(current + offset, at);
        if (kSources) source = value < least ? load_raw(sources(current) + offset, at) : source;
        least = min(value, least);
      });
      if (kIsGpu) least = own == own ? least : own;  // fminf would replace a NaN
      store(next, at, least);
      if (kSources) store_raw(sources(next), at, source);
      most = max(least, most);
    });
    return most > 0;
  }

  __device__ Reals opened(Span at) const {
    Reals most = load(next, at.whole());
    windows.each_in_box([&](int offset) { most = max(load(next + offset, at.whole()), most); });
    return most;
  }

  __device__ Reals peeled(Span at, Reals opened) const {
    return at.active() ? max(load(current, at.whole()) - opened, Real(0)) : reals(0);
  }

  // The cell of `next` that `opened` came from.
  __device__ Ints opened_from(Span at, Reals opened) const {
    Ints offset{};
    windows.each_in_box(
        [&](int mirrored) { offset = load(next - mirrored, at.whole()) == opened ? ints(-mirrored) : offset; });
    return at.index() + (load(next, at.whole()) == opened ? ints(0) : offset);
  }

  __device__ void advance() {
    sync_team(task);
    Real* spare = current;
    current = next, next = spare;
  }
};

// What the kernels of clDice share. Each plane has a number for each pixel.
struct Skeletons {
  // The target's skeleton, then the probability on it; the prediction's skeleton, then its part on the target.
  enum Sum { kWanted, kCovered, kPredicted, kInside, kSums };

  Labels labels;
  Rounds rounds;
  Carried<Real> prediction;  // starts as the probabilities
  Carried<uint8_t> target;   // starts as the labels
  Real* product;             // of the prediction's (1 - d_j)
  uint8_t* is_target_skeleton;
  int* is_target_left;  // after each launch
  Real* sums;
  int parts;  // of each sum: one for each window and member

  __device__ int64_t origin(int64_t map) const { return map * labels.layout.shape.pixels(); }
  __device__ Real* parts_of(int64_t map, int sum) const { return sums + (map * kSums + sum) * parts; }

  __device__ void add_part(const Task& task, int sum, Reals value) const {
    Real *part = parts_of(task.map, sum) + task.index * kTeam + task.member.rank, total = lane_sum(value);
    once([&] { *part = rounds.number ? *part + total : total; });
  }
};

// What the last erosion leaves of the target counts as skeleton, or a thick part could be missed at no cost.
struct PeelTarget : Skeletons {
  Tasks tasks() const { return {rounds.windows.count(), Erosions<false>::scratch_size(rounds.windows), kTeam}; }

  __device__ void operator()(const Task& task) const {
    int* is_any_left = is_target_left + task.map * rounds.launches + rounds.number;
    if (rounds.number > 0 && !is_any_left[-1]) return;
    const int64_t map = origin(task.map);
    Erosions<false> erosions(task, rounds, task.index, [&](const Erosions<false>& erosions, Span cells, Span pixels) {
      const Ints label = load<Int>(target.in(rounds) + map, pixels);
      store(erosions.current, cells, label == kIgnored ? reals(kNaN) : ones_where(label == kOn));
    });
    Reals wanted{}, covered{};
    bool is_left = true;
    for (int step = 0; is_left && step < rounds.count(); ++step) {
      const bool is_first = rounds.first() + step == 0, is_last = rounds.first() + step == rounds.total - 1;
      is_left = any_in_team(task, erosions.erode(rounds.count() - step));
      erosions.window.each_pixel(0, [&](Span cells, Span pixels) {
        // A pixel is peeled off once at most, as it is then gone.
        Reals peeled = load(erosions.current, cells);
        if (any(peeled > 0)) peeled = erosions.peeled(cells, erosions.opened(cells));
        const Mask is_skeleton = (peeled > 0) | (is_last ? load(erosions.next, cells) > 0 : Mask{});
        if (!is_first && !any(is_skeleton)) return;
        store(is_target_skeleton + map, pixels,
              is_skeleton ? ints(1)
              : is_first  ? ints(0)
                          : load<Int>(is_target_skeleton + map, pixels));
        wanted += ones_where(is_skeleton);
        if (any(is_skeleton)) covered += is_skeleton ? load(prediction.start + map, pixels) : reals(0);
      });
      erosions.advance();
    }
    add_part(task, kWanted, wanted), add_part(task, kCovered, covered);
    if (rounds.are_last()) return;
    if (is_left) once([&] { atomic_store(is_any_left, 1); });
    erosions.window.each_pixel(0, [&](Span cells, Span pixels) {
      const Reals value = load(erosions.current, cells);
      store(target.out(rounds) + map, pixels, value > 0 ? ints(kOn) : value == 0 ? ints(kOff) : ints(kIgnored));
    });
  }
};

struct PeelPrediction : Skeletons {
  Tasks tasks() const { return {rounds.windows.count(), Erosions<false>::scratch_size(rounds.windows), kTeam}; }

  __device__ void operator()(const Task& task) const {
    const int64_t map = origin(task.map);
    Erosions<false> erosions(task, rounds, task.index, [&](const Erosions<false>& erosions, Span cells, Span pixels) {
      store(erosions.current, cells, load(prediction.in(rounds) + map, pixels));
    });
    CompensatedSum predicted, inside;
    Reals in_row{}, inside_row{};
    const auto end_row = [&] { predicted.add(in_row), inside.add(inside_row), in_row = inside_row = reals(0); };
    for (int step = 0; step < rounds.count(); ++step) {
      const bool is_first = rounds.first() + step == 0;
      erosions.erode(rounds.count() - step);
      sync_team(task);
      erosions.window.each_pixel(
          0,
          [&](Span cells, Span pixels) {
            const Reals peeled = erosions.peeled(cells, erosions.opened(cells));
            if (kIsGpu && !is_first && !any(peeled > 0)) return;  // a processor could not predict it
            const Reals left = is_first ? reals(1) : load(product + map, pixels);
            const Mask is_on = load<Int>(labels.of(task.map), pixels) == kOn;
            store(product + map, pixels, left * (1 - peeled));
            in_row += left * peeled, inside_row += is_on ? left * peeled : reals(0);
          },
          end_row);
      erosions.advance();
    }
    add_part(task, kPredicted, predicted.sum), add_part(task, kInside, inside.sum);
    if (rounds.are_last()) return;
    erosions.window.each_pixel(0, [&](Span cells, Span pixels) {
      store(prediction.out(rounds) + map, pixels, load(erosions.current, cells));
    });
  }
};

// The loss's derivative by a pixel of the skeleton, in ticks, or by one of the prediction itself.
struct Slopes {
  Real tick, skeleton_outside, skeleton_inside;  // of the target
  Real anywhere, on_target_skeleton;
};

// Adds up the gradient in whole ticks, so that the order of arrival does not matter.
struct TraceSkeleton : Skeletons {
  Carried<int> sources;
  const Slopes* slopes;
  int64_t* ticks;
  bool takes_maps;  // a task then has a map's ticks to itself, which spares a processor its slow atomics

  Tasks tasks() const {
    return {takes_maps ? 1 : rounds.windows.count(), Erosions<true>::scratch_size(rounds.windows), kTeam};
  }

  __device__ void operator()(const Task& task) const {
    const bool is_alone = !kIsGpu && takes_maps;
    for (int index = task.index; index < (is_alone ? rounds.windows.count() : task.index + 1); ++index)
      trace(task, index, [&](int64_t* at, int64_t amount) { is_alone ? void(*at += amount) : atomic_add(at, amount); });
  }

  template <class AddTicks>
  __device__ void trace(const Task& task, int index, AddTicks add_ticks) const {
    const int64_t map = origin(task.map);
    const Slopes slope = slopes[task.map];
    Erosions<true> erosions(task, rounds, index, [&](const Erosions<true>& erosions, Span cells, Span pixels) {
      const Reals value = load(prediction.in(rounds) + map, pixels);
      const Ints source = rounds.number ? load<Int>(sources.in(rounds) + map, pixels) : pixels.index();
      store(erosions.current, cells, value), store(erosions.sources(erosions.current), cells, source);
    });
    for (int step = 0; step < rounds.count(); ++step) {
      erosions.erode(rounds.count() - step);
      sync_team(task);
      erosions.window.each_pixel(0, [&](Span cells, Span pixels) {
        const Reals opened = erosions.opened(cells), peeled = erosions.peeled(cells, opened);
        if (!any(peeled > 0)) return;
        // The d_j of a pixel add up to at most 1, so if one is 1 the others are 0.
        const Reals others = peeled < 1 ? quick_divide(load(product + map, pixels), 1 - peeled) : reals(1);
        const Mask is_on = load<Int>(labels.of(task.map), pixels) == kOn;
        const Reals by_peeled = others * (is_on ? reals(slope.skeleton_inside) : reals(slope.skeleton_outside));
        const auto add = [&](Int cell, Int opening, Real amount) {
          add_ticks(ticks + map + erosions.sources(erosions.current)[cell], int64_t(amount));
          add_ticks(ticks + map + erosions.sources(erosions.next)[opening], -int64_t(amount));
        };
        each_lane(peeled > 0, add, cells.index(), erosions.opened_from(cells, opened), by_peeled);
      });
      erosions.advance();
    }
    if (rounds.are_last()) return;
    erosions.window.each_pixel(0, [&](Span cells, Span pixels) {
      store(prediction.out(rounds) + map, pixels, load(erosions.current, cells));
      store(sources.out(rounds) + map, pixels, load_raw(erosions.sources(erosions.current), cells));
    });
  }
};

}  // namespace GEOSKEL_KERNELS
