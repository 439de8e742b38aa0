// Guo and Hall's two-pass thinning, on rows packed into words: each lane decides for 30 pixels at once.
#include "core/labels.cuh"
#include "primitives/reductions.cuh"

#ifndef GEOSKEL_FLOAT64

namespace GEOSKEL_KERNELS {

constexpr int kWordPixels = 30;  // leaves room to shift left without reaching the sign

__device__ inline Ints two_or_more(Ints a, Ints b, Ints c, Ints d) { return (a & b) | (c & d) | ((a | b) & (c | d)); }

// The pixels that one pass removes. The neighbours go anticlockwise from the east; the second pass starts in the west.
__device__ inline Ints removable(Ints e, Ints ne, Ints n, Ints nw, Ints w, Ints sw, Ints s, Ints se) {
  Ints a = ~e & (ne | n), b = ~n & (nw | w), c = ~w & (sw | s), d = ~s & (se | e);
  Ints joins_one_piece = (a | b | c | d) & ~two_or_more(a, b, c, d);
  Ints is_no_end = two_or_more(e | ne, n | nw, w | sw, s | se) & two_or_more(ne | n, nw | w, sw | s, se | e);
  Ints is_enclosed = (e | ne) & (n | nw) & (w | sw) & (s | se) & (ne | n) & (nw | w) & (sw | s) & (se | e);
  return joins_one_piece & is_no_end & ~is_enclosed & ~((ne | n | ~se) & e);
}

// Rows of words, with an empty word after each row, and an empty margin above and below.
struct WordRows {
  int pitch, rows;

  __host__ __device__ int first() const { return pitch + 1; }
  __host__ __device__ int end() const { return first() + rows * pitch; }
  __host__ __device__ int size() const { return end() + pitch + 1; }

  // Returns what this team member removed.
  __device__ Ints pass(const Task& task, const int* from, int* to, bool is_second) const {
    Ints removed{};
    each_span(first(), end(), task.member, [&](Span at) {
      const auto word = [&](int offset) { return load<Int>(from, at + offset); };
      const auto east = [&](int offset) { return word(offset) >> 1 | (word(offset + 1) & 1) << (kWordPixels - 1); };
      const auto west = [&](int offset) { return word(offset) << 1 | word(offset - 1) >> (kWordPixels - 1); };
      Ints own = word(0), gone{};
      if (any(own != 0)) {
        Ints e = east(0), ne = east(-pitch), n = word(-pitch), nw = west(-pitch);
        Ints w = west(0), sw = west(pitch), s = word(pitch), se = east(pitch);
        gone = own & (is_second ? removable(w, sw, s, se, e, ne, n, nw) : removable(e, ne, n, nw, w, sw, s, se));
      }
      store(to, at, own ^ gone);
      removed |= gone;
    });
    return removed;
  }

  // Thins `words` until they stop changing, or `most_rounds` have run. Returns whether they were still changing.
  __device__ bool thin(const Task& task, int* words, int* halfway, int most_rounds) const {
    const auto clear = [&](Span at) { store(words, at, ints(0)), store(halfway, at, ints(0)); };
    each_span(0, first(), task.member, clear);
    each_span(end(), size(), task.member, clear);
    sync_team(task);
    for (int round = 0; round < most_rounds; ++round) {
      Ints removed = pass(task, words, halfway, false);
      sync_team(task);
      removed |= pass(task, halfway, words, true);
      if (!any_in_team(task, removed != 0)) return false;
    }
    return true;
  }
};

// The number of rounds depends on the data, and the host must not ask. So CUDA makes a fixed number of sweeps, in which
// each team thins a band of rows in shared memory, and then one team finishes any map that is still changing.
struct Thinning {
  static constexpr int kMostSweeps = 4, kUnlimited = 1 << 30;

  Labels labels;
  WordRows whole;
  int band_rows = 0, halo = 0, sweeps = 0;  // a pass carries the error at a band's edge one row into the halo
  int *buffers, *changing;

  Thinning(Workspace& work, const Labels& labels) : labels(labels) {
    const Shape shape = labels.layout.shape;
    whole = {ceil_div(shape.width, kWordPixels) + 1, shape.height};
    const int fitting = (kTeamScratch / 2 - 4 * kTeam) / whole.pitch - 4;
    if (kIsGpu && shape.height <= min(fitting, 256))
      band_rows = shape.height, sweeps = 1;
    else if (kIsGpu && fitting >= 6)
      halo = min(fitting / 6 * 2, 24), band_rows = halo, sweeps = kMostSweeps;
    buffers = work.take<int>(2 * labels.layout.maps() * whole.size());
    changing = work.take<int>(labels.layout.maps() * kMostSweeps);
  }

  // Each sweep moves the map to its other buffer.
  __device__ int* words(int64_t map, int after_sweeps) const {
    return buffers + (2 * map + after_sweeps % 2) * whole.size();
  }
  __device__ int* is_changing_after(int64_t map, int sweep) const { return changing + map * kMostSweeps + sweep; }
  __device__ bool needs(int64_t map, int sweep) const { return sweep == 0 || *is_changing_after(map, sweep - 1); }
};

// A task takes this many words of a row, to pack or unpack.
constexpr int kTaskWords = kIsGpu ? 8 : 1 << 16;

struct PackRows : Thinning {
  Tasks tasks() const { return {whole.rows * ceil_div(whole.pitch, kTaskWords)}; }

  __device__ void operator()(const Task& task) const {
    constexpr int kCount = kInFlight<kTaskWords>;
    if (task.index == 0)
      each_span(0, kMostSweeps, [&](Span at) { store(is_changing_after(task.map, 0), at, ints(0)); });
    const int width = labels.layout.shape.width, part = task.index / whole.rows, row = task.index - part * whole.rows;
    const uint8_t* bytes = labels.of(task.map) + row * width;
    int* out = words(task.map, 0) + whole.first() + row * whole.pitch;
    for (int word = part * kTaskWords; word < min((part + 1) * kTaskWords, whole.pitch); word += kCount) {
      Several<uint32_t, kCount> bits{};
      for (int x = 0; x < kWordPixels; x += kLanes) {
        const auto some =
            several<kCount>([&](int i) { return load<Int>(bytes, span((word + i) * kWordPixels + x, width)); });
        unrolled<kCount>([&](int i) { bits[i] |= ballot(some[i] == kOn) << x; });
      }
      unrolled<kCount>([&](int i) {
        if (word + i < whole.pitch) store_once(out + word + i, int(bits[i] & ((1u << kWordPixels) - 1)));
      });
    }
  }
};

struct ThinBands : Thinning {
  int sweep;

  Tasks tasks() const {
    return {ceil_div(whole.rows, band_rows), ceil_div(2 * WordRows{whole.pitch, band_rows + 2 * halo}.size(), kTeam),
            kTeam};
  }

  __device__ void operator()(const Task& task) const {
    if (!needs(task.map, sweep)) return;
    const int pitch = whole.pitch, top = task.index * band_rows, bottom = min(top + band_rows, whole.rows);
    const int above = max(top - halo, 0);
    const WordRows band{pitch, min(bottom + halo, whole.rows) - above};
    int* own = reinterpret_cast<int*>(task.scratch_of(0));
    const auto copy = [&](int* to, const int* from, int first_row, int end_row) {
      each_span(band.first() + first_row * pitch, band.first() + end_row * pitch, task.member,
                [&](Span at) { store_raw(to, at, load_raw(from, at)); });
    };
    copy(own, words(task.map, sweep) + above * pitch, 0, band.rows);
    const bool is_changing = band.thin(task, own, own + band.size(), halo ? halo / 2 : kUnlimited);
    copy(words(task.map, sweep + 1) + above * pitch, own, top - above, bottom - above);
    if (is_changing) once([&] { atomic_store(is_changing_after(task.map, sweep), 1); });
  }
};

struct ThinToTheEnd : Thinning {
  Tasks tasks() const { return {sweeps != 1, 0, kTeam}; }

  __device__ void operator()(const Task& task) const {
    if (needs(task.map, sweeps)) whole.thin(task, words(task.map, sweeps), words(task.map, sweeps + 1), kUnlimited);
  }
};

struct UnpackRows : Thinning {
  uint8_t* thinned;

  Tasks tasks() const { return {whole.rows * ceil_div(whole.pitch, kTaskWords)}; }

  __device__ void operator()(const Task& task) const {
    constexpr int kCount = kInFlight<kTaskWords>;
    int swept = 0;
    while (swept < sweeps && needs(task.map, swept)) ++swept;
    const int width = labels.layout.shape.width, part = task.index / whole.rows, row = task.index - part * whole.rows;
    const int* in = words(task.map, swept) + whole.first() + row * whole.pitch;
    uint8_t* bytes = thinned + (task.map * whole.rows + row) * width;
    for (int word = part * kTaskWords; word < min((part + 1) * kTaskWords, whole.pitch); word += kCount) {
      const auto bits = several<kCount>([&](int i) { return in[min(word + i, whole.pitch - 1)]; });
      unrolled<kCount>([&](int i) {
        const int left = (word + i) * kWordPixels;
        each_span(left, min(left + kWordPixels, width),
                  [&](Span at) { store(bytes, at, ints(bits[i]) >> (at.index() - left) & 1); });
      });
    }
  }
};

}  // namespace GEOSKEL_KERNELS

template <>
void geoskel::Kernels<float>::thin(const MaskCall& call, uint8_t* thinned) {
  Workspace work(call.device);
  const Queue queue{call.device, call.layout.maps()};
  const Thinning thinning(work, read_mask(work, call));
  launch(queue, PackRows{thinning});
  if constexpr (kIsGpu)
    for (int sweep = 0; sweep < thinning.sweeps; ++sweep) launch(queue, ThinBands{thinning, sweep});
  launch(queue, ThinToTheEnd{thinning});
  launch(queue, UnpackRows{thinning, thinned});
}

#endif
