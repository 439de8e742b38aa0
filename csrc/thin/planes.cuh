// Guo and Hall's two-pass thinning, as bit logic.
#pragma once

#include "primitives/reductions.cuh"
#include "thin/bit_maps.cuh"

namespace GEOSKEL_KERNELS {

__device__ inline Ints two_or_more(Ints a, Ints b, Ints c, Ints d) { return (a & b) | (c & d) | ((a | b) & (c | d)); }

// The pixels that one pass removes. The neighbours go anticlockwise from the east; the second pass starts in the west.
__device__ inline Ints removable(Ints e, Ints ne, Ints n, Ints nw, Ints w, Ints sw, Ints s, Ints se) {
  Ints a = ~e & (ne | n), b = ~n & (nw | w), c = ~w & (sw | s), d = ~s & (se | e);
  Ints joins_one_piece = (a | b | c | d) & ~two_or_more(a, b, c, d);
  Ints is_no_end = two_or_more(e | ne, n | nw, w | sw, s | se) & two_or_more(ne | n, nw | w, sw | s, se | e);
  Ints is_enclosed = (e | ne) & (n | nw) & (w | sw) & (s | se) & (ne | n) & (nw | w) & (sw | s) & (se | e);
  return joins_one_piece & is_no_end & ~is_enclosed & ~((ne | n | ~se) & e);
}

// Returns what this team member removed.
__device__ inline Ints thinning_pass(const Task& task, WordGrid grid, const int* from, int* to, bool is_second) {
  const int *north = from - grid.pitch, *south = from + grid.pitch;
  Ints removed{};
  each_span(grid.row(0, 0), grid.row(0, grid.rows), task.member, [&](Span at) {
    Ints own = load<Int>(from, at), gone{};
    if (any(own != 0)) {
      Ints e = east_of(from, at), ne = east_of(north, at), n = load<Int>(north, at), nw = west_of(north, at);
      Ints w = west_of(from, at), sw = west_of(south, at), s = load<Int>(south, at), se = east_of(south, at);
      gone = own & (is_second ? removable(w, sw, s, se, e, ne, n, nw) : removable(e, ne, n, nw, w, sw, s, se));
    }
    store(to, at, own ^ gone);
    removed |= gone;
  });
  return removed;
}

// Thins `words` until they stop changing, or `most_rounds` have run. Returns how many rounds changed them.
__device__ inline int thin_plane(const Task& task, WordGrid grid, int* words, int* halfway, int most_rounds = 1 << 30) {
  for (int round = 0; round < most_rounds; ++round) {
    Ints removed = thinning_pass(task, grid, words, halfway, false);
    sync_team(task);
    removed |= thinning_pass(task, grid, halfway, words, true);
    if (!any_in_team(task, removed != 0)) return round;
  }
  return most_rounds;
}

// One of CUDA's sweeps. A team thins a band of rows in shared memory, and moves it to the map's other buffer.
struct ThinBands : BitMaps {
  int band_rows, halo;  // a pass carries the error at a band's edge one row into the halo
  int* last_change;     // for each map, how many sweeps ended with work left
  int sweep = 0;

  Tasks tasks() const {
    const WordGrid band{grid.pitch, band_rows + 2 * halo, 1, false};
    return {ceil_div(grid.rows, band_rows), ceil_div(2 * band.size(), kTeam), kTeam};
  }

  __device__ void operator()(const Task& task) const {
    // One sweep after the map has settled, both buffers hold it.
    if (sweep > atomic_load(last_change + task.map) + 1) return;
    const int top = task.index * band_rows, bottom = min(top + band_rows, grid.rows), above = max(top - halo, 0);
    const WordGrid band{grid.pitch, min(bottom + halo, grid.rows) - above, 1, false};
    int *own = reinterpret_cast<int*>(task.scratch_of(0)), *halfway = own + band.size();
    const int* from = words(task.map, sweep) + above * grid.pitch;
    each_span(0, band.size(), task.member, [&](Span at) {
      const Mask is_inside = (at.index() >= band.row(0, 0)) & (at.index() < band.row(0, band.rows));
      store(own, at, is_inside ? load<Int>(from, at) : ints(0)), store(halfway, at, ints(0));
    });
    sync_team(task);
    const int most_rounds = halo ? halo / 2 : 1 << 30;
    if (thin_plane(task, band, own, halfway, most_rounds) == most_rounds)
      once([&] { atomic_store(last_change + task.map, sweep + 1); });
    int* to = words(task.map, sweep + 1) + above * grid.pitch;
    each_span(band.row(0, top - above), band.row(0, bottom - above), task.member,
              [&](Span at) { store(to, at, load<Int>(own, at)); });
  }
};

struct FinishPlanes : BitMaps {
  const int* last_change;
  int sweeps;

  Tasks tasks() const { return {1, 0, kTeam}; }

  __device__ void operator()(const Task& task) const {
    if (last_change[task.map] == sweeps) thin_plane(task, grid, words(task.map, 0), words(task.map, 1));
  }
};

// Returns the buffer that holds the result.
inline int thin_planes(const Queue& queue, const BitMaps& bits, int* last_change) {
  constexpr int kSweeps = 4, kMostHalo = 24, kMostRowsForOneTeam = 256;
  const int fitting = (kTeamScratch / 2 - 4 * kTeam) / bits.grid.pitch - 4, halo = min(fitting / 6 * 2, kMostHalo);
  const int sweeps = kIsGpu && halo > 0 ? kSweeps : 0;
  if constexpr (kIsGpu) {
    if (bits.grid.rows <= min(fitting, kMostRowsForOneTeam))
      return launch(queue, ThinBands{bits, bits.grid.rows, 0, last_change}), 1;
    for (int sweep = 0; sweep < sweeps; ++sweep) launch(queue, ThinBands{bits, halo, halo, last_change, sweep});
  }
  launch(queue, FinishPlanes{bits, last_change, sweeps});
  return 0;
}

}  // namespace GEOSKEL_KERNELS
