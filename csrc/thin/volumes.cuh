// Thins volumes to curves. Each step peels one of the six directions: it marks the voxels that are open on that side
// and are not a curve's end, and removes those that are simple. It does so in four subfields, in none of which two
// marked voxels touch, so that each removal keeps the topology whatever the order.
#pragma once

#include "primitives/arithmetic.cuh"
#include "primitives/reductions.cuh"
#include "thin/bit_maps.cuh"

namespace GEOSKEL_KERNELS {

constexpr int kDirections = 6;  // -z, +z, -y, +y, -x, +x

// Whether a voxel's 26 neighbours are one piece, and the empty ones among its 6 nearest are joined through the 18
// nearest. Bit 9 z + 3 y + x of `cube` is a voxel of its neighbourhood.
__device__ inline Mask is_simple(Ints cube) {
  constexpr int kLeft = 0111111111, kFront = 0007007007, kFaces = 0020252020, kFacesAndEdges = 0272757272;
  const auto along_x = [](Ints bits) { return (bits & ~(kLeft << 2)) << 1 | (bits & ~kLeft) >> 1; };
  const auto along_y = [](Ints bits) { return (bits & ~(kFront << 6)) << 3 | (bits & ~kFront) >> 3; };
  const auto along_z = [](Ints bits) { return (bits & 0777777) << 9 | bits >> 9; };
  const Ints on = cube & 0777757777, off = ~cube & kFacesAndEdges, faces = off & kFaces;
  Ints piece = on & -on, gap = faces & -faces;
  for (Mask is_growing = (piece != 0) & (gap != 0); any(is_growing);) {
    Ints wider = piece | along_x(piece);
    wider |= along_y(wider), wider = (wider | along_z(wider)) & on;
    Ints deeper = (gap | along_x(gap)) & off;
    deeper = (deeper | along_y(deeper)) & off, deeper = (deeper | along_z(deeper)) & off;
    is_growing = ((wider != piece) & (wider != on)) | ((deeper != gap) & ((faces & ~deeper) != 0));
    piece = wider, gap = deeper;
  }
  return (on != 0) & (piece == on) & (faces != 0) & ((faces & ~gap) == 0);
}

// A team's step on a grid, in place.
class Peeling {
 public:
  static constexpr int kQueued = 2 * kLanes;

  // What each member needs: a queue of voxels, and a list of the words that it has marked.
  __host__ __device__ static int list_size(WordGrid grid) {
    return ceil_div(grid.planes * grid.plane(), kTeam * kLanes) * kLanes;
  }
  __host__ __device__ static int memory_size(WordGrid grid) { return 2 * kQueued + kLanes + 2 * list_size(grid); }

  __device__ Peeling(const Task& task, WordGrid grid, int* words, int* memory)
      : task_(task),
        grid_(grid),
        words_(words),
        queued_words_(memory),
        queued_bits_(memory + kQueued),
        cubes_(queued_bits_ + kQueued),
        listed_words_(cubes_ + kLanes),
        listed_marks_(listed_words_ + list_size(grid)) {}

  // Returns where this member removed something.
  __device__ Mask peel(int direction) {
    constexpr int kEvenPixels = 0x15555555;
    const int listed = mark(direction);
    Mask removed{};
    GEOSKEL_NO_UNROLL
    for (int subfield = 0; subfield < 4; ++subfield) {
      // The parities of the two axes across the direction.
      const int major = subfield >> 1, minor = subfield & 1, axis = direction / 2;
      int queued = 0;
      sync_team(task_);
      for (int first = 0; first < listed || queued > 0; first += kLanes) {
        const Ints words = load<Int>(listed_words_, span(first, listed)),
                   marks = load<Int>(listed_marks_, span(first, listed));
        const Ints z = marks >> 31 & 1, y = marks >> 30 & 1;
        const Mask is_chosen = axis == 2 ? (z == major) & (y == minor) : (axis == 0 ? y : z) == major;
        Ints bits = is_chosen ? marks & (axis == 2 ? kWordMask : kEvenPixels << minor) : ints(0);
        do {
          const Mask has_bit = bits != 0;
          append(queued_words_ + queued, has_bit, words),
              append(queued_bits_ + queued, has_bit, highest_bit(bits & -bits));
          queued += count(has_bit), bits &= bits - 1;
          if (queued < (first < listed ? kLanes : 1)) continue;
          removed |= remove_simple(span(max(queued - kLanes, 0), queued));
          queued = max(queued - kLanes, 0);
        } while (any(bits != 0));
      }
    }
    return removed;
  }

 private:
  __device__ static void append(int* to, Mask chosen, Ints value) {
    store_packed(reinterpret_cast<Real*>(to), chosen, bit_cast<Reals>(value));
  }

  // Counts up to two, for each bit.
  struct Tally {
    Ints one{}, two{};
    __device__ void add(Ints ones, Ints twos = Ints{}) { two |= twos | (one & ones), one |= ones; }
  };

  // Those of `voxels` that have two or more neighbours.
  __device__ Ints without_ends(Span at, Ints own, Ints voxels) const {
    const auto across_rows = [&](int word, bool with_own_row) {
      Tally tally;
      unrolled<9>([&](int i) {
        if (i != 4 || with_own_row)
          tally.add(load<Int>(words_ + word + (i / 3 - 1) * grid_.plane() + (i % 3 - 1) * grid_.pitch, at));
      });
      return tally;
    };
    Tally all = across_rows(0, false), beside = all;
    beside.add(own);
    all.add(beside.one << 1, beside.two << 1), all.add(beside.one >> 1, beside.two >> 1);
    constexpr int kLast = kWordPixels - 1;
    if (any((voxels & ~all.two & (1 | 1 << kLast)) != 0)) {
      const Tally west = across_rows(-1, true), east = across_rows(1, true);
      all.add(west.one >> kLast, west.two >> kLast), all.add((east.one & 1) << kLast, (east.two & 1) << kLast);
    }
    return voxels & all.two;
  }

  // Lists this member's words with their marks, and in the top bits the parities of z and y. Returns how many.
  __device__ int mark(int direction) const {
    const int pitch = grid_.pitch, plane = grid_.plane(), origin = grid_.row(0, 0);
    const int across = (direction < 2 ? plane : pitch) * (direction % 2 ? 1 : -1);
    int listed = 0;
    each_span_quickly(origin, grid_.row(grid_.planes - 1, grid_.rows), task_.member, [&](Span at) {
      const Ints own = load<Int>(words_, at);
      if (!any(own != 0)) return;
      const Ints open = own & ~(direction < 4    ? load<Int>(words_ + across, at)
                                : direction == 4 ? west_of(words_, at)
                                                 : east_of(words_, at));
      if (!any(open != 0)) return;
      const Ints marks = without_ends(only(at, open != 0), own, open);
      if (!any(marks != 0)) return;
      const int offset = int(lane_value(at.index(), 0)) - origin, row = offset / pitch, z = row / (grid_.rows + 2);
      const Ints rows = row - z * (grid_.rows + 2) + quotient(offset - row * pitch + lane_index(), pitch);
      const Ints planes = quotient(rows, grid_.rows + 2), y = rows - planes * (grid_.rows + 2);
      append(listed_words_ + listed, marks != 0, at.index());
      append(listed_marks_ + listed, marks != 0, marks | (y & 1) << 30 | ((z + planes) & 1) * INT32_MIN);
      listed += count(marks != 0);
    });
    return listed;
  }

  // Others may be removing voxels of the same words, but none that these touch.
  __device__ Mask remove_simple(Span at) const {
    sync_lanes();
    const Ints words = load<Int>(queued_words_, at), bits = load<Int>(queued_bits_, at);
    const auto gather = [&](Int lane, Int word, Int bit) {
      int cube = 0;
      const auto each_row = [&](auto three_of) {
        unrolled<9>([&](int i) {
          cube |= three_of(words_ + word + (i / 3 - 1) * grid_.plane() + (i % 3 - 1) * grid_.pitch) << 3 * i;
        });
      };
      each_row([&](const int* row) { return atomic_load(row) << 1 >> bit & 7; });
      if (bit == 0) each_row([](const int* row) { return atomic_load(row - 1) >> (kWordPixels - 1); });
      if (bit == kWordPixels - 1) each_row([](const int* row) { return (atomic_load(row + 1) & 1) << 2; });
      cubes_[lane] = cube;
    };
    each_lane(at.active(), gather, lane_index(), words, bits);
    const Mask is_removed =
        at.active() & is_simple(at.active() ? load<Int>(cubes_, only(span(0), at.active())) : ints(0));
    const auto remove = [&](Int word, Int bit) {
      kTeam > 1 ? atomic_add(words_ + word, -(1 << bit)) : void(words_[word] -= 1 << bit);
    };
    each_lane(is_removed, remove, words, bits);
    sync_lanes();
    return is_removed;
  }

  const Task& task_;
  WordGrid grid_;
  int *words_, *queued_words_, *queued_bits_, *cubes_, *listed_words_, *listed_marks_;
};

// One of CUDA's steps. A team peels a window in shared memory, and moves its core to the map's other buffer.
struct PeelWindows : BitMaps {
  // Each subfield carries the error at a window's edge one voxel into the halo. Even sizes keep the parities.
  static constexpr int kCore = 8, kHalo = 4, kCoreWords = 5;

  int* last_change;  // for each map, the steps up to the last that removed something
  int step;

  __host__ __device__ static WordGrid window() { return {kCoreWords + 3, kCore + 2 * kHalo, kCore + 2 * kHalo, true}; }
  __host__ __device__ Vec3<int> counts() const {
    return {ceil_div(grid.planes, kCore), ceil_div(grid.rows, kCore), ceil_div(grid.pitch - 1, kCoreWords)};
  }
  Tasks tasks() const {
    return {counts().z * counts().y * counts().x, Peeling::memory_size(window()) + ceil_div(window().size(), kTeam),
            kTeam};
  }

  __device__ void operator()(const Task& task) const {
    if (step >= atomic_load(last_change + task.map) + kDirections) return;
    const WordGrid own = window();
    const int line = task.index / counts().x, layer = line / counts().y;
    const Vec3<int> core{layer * kCore, (line - layer * counts().y) * kCore,
                         (task.index - line * counts().x) * kCoreWords};
    // The words of the grid that lie in the window, at least so far inside it.
    const auto within = [&](Span at, int rows, int words) {
      const Ints index = at.index() - 1 + own.pitch, row = index / own.pitch - 1, plane = row / (own.rows + 2);
      const Ints x = index % own.pitch, y = row - plane * (own.rows + 2) - 1, z = plane - 1;
      const auto holds = [](Ints at, int first, int end) { return (at >= first) & (at < end); };
      const Vec3<Ints> there{core.z - kHalo + z, core.y - kHalo + y, core.x - 1 + x};
      return Scattered{(there.z + 1) * grid.plane() + (there.y + 1) * grid.pitch + 1 + there.x,
                       at.active() & holds(z, rows, own.planes - rows) & holds(y, rows, own.rows - rows) &
                           holds(x, words, own.pitch - 1 - words) & holds(there.z, 0, grid.planes) &
                           holds(there.y, 0, grid.rows) & holds(there.x, 0, grid.pitch - 1)};
    };

    int* local = reinterpret_cast<int*>(task.scratch_of(0));
    const int* from = words(task.map, step);
    const int share = ceil_div(own.size(), kTeam * kLanes) * kLanes, first = task.member.rank * share;
    Ints seen{};
    each_fetched<5>(
        first, min(first + share, own.size()), [&](Span at) { return load<Int>(from, within(at, 0, 0)); },
        [&](Span at, Ints word) { store(local, at, word), seen |= word; });
    if (any_in_team(task, seen != 0))
      Peeling(task, own, local, local + own.size() + task.member.rank * Peeling::memory_size(own))
          .peel(step % kDirections);
    sync_team(task);

    Ints removed{};
    each_span(own.row(kHalo, 0), own.row(kHalo + kCore, 0), task.member, [&](Span at) {
      const Scattered there = within(at, kHalo, 1);
      const Ints word = load<Int>(local, at);
      removed |= load<Int>(from, there) & ~word;
      store(words(task.map, step + 1), there, word);
    });
    if (any(removed != 0)) once([&] { atomic_store(last_change + task.map, step + 1); });
  }
};

struct FinishVolumes : BitMaps {
  const int* last_change;
  int steps;
  int* memory;

  Tasks tasks() const { return {1, 0, kTeam}; }

  __device__ void operator()(const Task& task) const {
    int* own = memory + (task.map * kTeam + task.member.rank) * Peeling::memory_size(grid);
    Peeling peeling(task, grid, words(task.map, 0), own);
    for (int step = steps, last = last_change[task.map]; step < last + kDirections; ++step)
      if (any_in_team(task, peeling.peel(step % kDirections))) last = step + 1;
  }
};

// Leaves the result in buffer 0: an even number of steps ran, or else both buffers hold it.
inline int thin_volumes(Workspace& work, const Queue& queue, const BitMaps& bits, int* last_change) {
  // A round peels a voxel or more from each side, so this does for tubes an eighth as thick as the volume.
  const Shape shape = bits.shape;
  const int steps =
      kIsGpu ? kDirections * std::clamp(std::min({shape.depth, shape.height, shape.width}) / 16, 1, 32) : 0;
  if constexpr (kIsGpu)
    for (int step = 0; step < steps; ++step) launch(queue, PeelWindows{bits, last_change, step});
  launch(queue,
         FinishVolumes{bits, last_change, steps, work.take<int>(queue.maps * kTeam * Peeling::memory_size(bits.grid))});
  return 0;
}

}  // namespace GEOSKEL_KERNELS
