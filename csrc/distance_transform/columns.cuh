// The first axis of the distance transform. Each column's sites are packed into bit words, from which any row can read
// its distance to the nearest site of every column in constant time.
#pragma once

#include "core/labels.cuh"
#include "primitives/reductions.cuh"

namespace GEOSKEL_KERNELS {

constexpr int kBand = 24;  // rows in a word: few enough to convert to float32 exactly

// What some columns hold in one band.
struct Band {
  Ints word;
  Reals above, below;  // the nearest site in earlier bands, and in later ones

  struct Nearest {
    Reals gap;  // infinite in a column without sites
    Reals site;
  };

  __device__ Nearest nearest(int row) const {
    const int bit = row % kBand;
    const Ints up = word & ((2 << bit) - 1), down = word >> bit;
    const Reals within_up = convert<Real>(bit - highest_bit(up)), beyond_up = Real(row) - above;
    const Reals within_down = convert<Real>(highest_bit(down & -down)), beyond_down = below - Real(row);
    const Reals gap_up = up != 0 ? within_up : beyond_up, gap_down = down != 0 ? within_down : beyond_down;
    return {min(gap_up, gap_down), gap_up <= gap_down ? Real(row) - gap_up : Real(row) + gap_down};
  }
};

// The sites of sign 0 are the on pixels, and those of sign 1 the off pixels. A volume's columns run along z and are
// numbered x * height + y, so that the next pass reads them along y.
struct Columns {
  Labels labels;
  int signs;
  int least_on;  // maps with fewer on pixels may be skipped
  int length, rows, bands, count;
  int* words;
  Real *above, *below;

  Columns(Workspace& work, const Labels& labels, int signs, int least_on = 0)
      : labels(labels), signs(signs), least_on(least_on) {
    const Shape shape = labels.layout.shape;
    length = shape.is_deep() ? shape.depth : shape.height, rows = shape.is_deep() ? shape.height : 1;
    bands = ceil_div(length, kBand), count = rows * shape.width;
    const int64_t size = labels.layout.maps() * signs * bands * count;
    words = work.take<int>(size), above = work.take<Real>(size), below = work.take<Real>(size);
  }

  __device__ int64_t origin(int64_t map, int sign, int band) const {
    return ((map * signs + sign) * bands + band) * count;
  }

  __device__ Band band(int64_t origin, Span at) const {
    return {load<Int>(words + origin, at), load(above + origin, at), load(below + origin, at)};
  }
};

// A team takes a strip of columns, and each member some of its bands.
struct PackColumns {
  static constexpr int kRegisters = 80;
  static constexpr int kStrip = kIsGpu ? kLanes : 128;  // whole cache lines

  Columns columns;

  __host__ __device__ int strips() const { return ceil_div(columns.labels.layout.shape.width, kStrip); }
  Tasks tasks() const { return {columns.signs * columns.rows * strips(), 0, min(columns.bands, kTeam)}; }

  __device__ void operator()(const Task& task) const {
    if (!columns.labels.may_have(task.map, columns.least_on)) return;
    const int width = columns.labels.layout.shape.width, rows = columns.rows;
    const int line = task.index / strips(), sign = line >= rows, row = line - sign * rows;
    const int left = (task.index - line * strips()) * kStrip, right = min(left + kStrip, width);
    const int own = ceil_div(columns.bands, task.member.count);
    const int first = task.member.rank * own, end = min(first + own, columns.bands);
    const auto origin = [&](int band) { return columns.origin(task.map, sign, band) + row; };
    const auto last_site = [](int band, Ints word, Reals before) {
      return word != 0 ? convert<Real>(band * kBand + highest_bit(word)) : before;
    };
    const auto first_site = [&](int band, Ints word, Reals after) { return last_site(band, word & -word, after); };

    Reals top = reals(kInfinity), bottom = reals(-kInfinity);  // this member's sites, for the others
    for (int band = first; band < end; ++band)
      each_span_quickly(left, right, [&](Span at) {
        const uint8_t* bytes = columns.labels.of(task.map) + band * kBand * columns.count + row * width;
        const Ints word = pack(bytes, at, min(kBand, columns.length - band * kBand), kOn - sign);
        store_strided(columns.words + origin(band), at, rows, convert<int>(word));
        top = min(first_site(band, word, top), top), bottom = last_site(band, word, bottom);
      });
    top = fold_members<Smallest>(task, top, task.member.rank + 1, task.member.count);
    bottom = fold_members<Largest>(task, bottom, 0, task.member.rank);

    each_span_quickly(left, right, [&](Span at) {
      const auto word = [&](int band) { return convert<Int>(load_strided(columns.words + origin(band), at, rows)); };
      Reals above = bottom, below = top;
      for (int band = first, opposite = end - 1; band < end; ++band, --opposite) {
        const Ints upper = word(band), lower = word(opposite);
        store_strided(columns.above + origin(band), at, rows, above);
        store_strided(columns.below + origin(opposite), at, rows, below);
        above = last_site(band, upper, above), below = first_site(opposite, lower, below);
      }
    });
  }

  __device__ Ints pack(const uint8_t* bytes, Span at, int bits, int site) const {
    constexpr int kCount = kInFlight<kBand / 2>;
    Ints word{};
    GEOSKEL_NO_UNROLL
    for (int first = (bits - 1) / kCount * kCount; first >= 0; first -= kCount) {
      const auto labels = several<kCount>([&](int i) {
        return first + i < bits ? load<Int>(bytes, at + (first + i) * columns.count) : ints(kIgnored);
      });
      unrolled<kCount>([&](int i) { word = word * 2 + (labels[kCount - 1 - i] & site); });
    }
    static_assert(kOff == 1 && kOn == 2);
    return word >> (site - 1);
  }
};

}  // namespace GEOSKEL_KERNELS
