// Thins volumes to curves. Each step peels one of the six directions: it marks the voxels that are open on that side
// and are not on a curve, and removes those that are simple. It does so in four subfields, in none of which two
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

  // What each member needs: a queue of voxels, the words that it has marked, and its spans that may still change.
  __host__ __device__ static int spans(WordGrid grid) { return ceil_div(grid.planes * grid.plane(), kTeam * kLanes); }
  __host__ __device__ static int memory_size(WordGrid grid) {
    return 2 * kQueued + (2 * kLanes + 1) * spans(grid) + kLanes;
  }

  // `parity` is that of the first row's y and z in the volume.
  __device__ Peeling(const Task& task, WordGrid grid, int parity, int* words, int* memory)
      : task_(task),
        grid_(grid),
        parity_(parity),
        words_(words),
        queued_words_(memory),
        queued_bits_(memory + kQueued),
        listed_words_(queued_bits_ + kQueued),
        listed_marks_(listed_words_ + spans(grid) * kLanes),
        live_spans_(listed_marks_ + spans(grid) * kLanes),
        live_(spans(grid)) {
    each_span(0, live_, [&](Span at) {
      // Members take turns at going first, or one would get the same rows of every plane.
      const Ints turn = (task.member.rank + 3 * at.index()) % kTeam;
      store(live_spans_, at, grid.row(0, 0) + (at.index() * kTeam + turn) * kLanes);
    });
    sync_lanes();
  }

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
      for (int first = 0; first < listed; first += kLanes) {
        const Ints words = load<Int>(listed_words_, span(first, listed)),
                   marks = load<Int>(listed_marks_, span(first, listed));
        const Ints z = (marks >> 31 ^ parity_) & 1, y = (marks >> 30 ^ parity_) & 1;
        const Mask is_chosen = axis == 2 ? (z == major) & (y == minor) : (axis == 0 ? y : z) == major;
        Ints bits = is_chosen ? marks & (axis == 2 ? kWordMask : kEvenPixels << minor) : ints(0);
        for (; any(bits != 0); bits &= bits - 1) {
          append(queued_words_ + queued, bits != 0, words);
          append(queued_bits_ + queued, bits != 0, highest_bit(bits & -bits));
          queued += count(bits != 0);
          if (queued >= kLanes) queued -= kLanes, removed |= remove_simple(span(queued));
        }
      }
      if (queued > 0) removed |= remove_simple(span(0, queued));
    }
    return removed;
  }

 private:
  __device__ static void append(int* to, Mask chosen, Ints value) {
    store_packed<true>(reinterpret_cast<Real*>(to), chosen, bit_cast<Reals>(value));
  }

  __device__ const int* row_around(int i) const {
    return words_ + (i / 3 - 1) * grid_.plane() + (i % 3 - 1) * grid_.pitch;
  }

  // Counts up to three, for each bit.
  struct Tally {
    Ints one{}, two{}, three{};

    __device__ void add(const Tally& more) {
      three |= more.three | (two & more.one) | (one & more.two), two |= more.two | (one & more.one), one |= more.one;
    }
    __device__ Tally operator>>(int bits) const { return {one >> bits, two >> bits, three >> bits}; }
  };

  // Where a voxel has three or more neighbours, or two that touch. The rest lie on curves, and so stay for good.
  __device__ Ints off_curves(Span at) const {
    // Bit x + 1 is pixel x, from -1 to kWordPixels.
    const auto rows = several<9>([&](int i) {
      const int* row = row_around(i);
      return load<Int>(row - 1, at) >> (kWordPixels - 1) | load<Int>(row, at) << 1 |
             (load<Int>(row + 1, at) & 1) * INT32_MIN;
    });
    Tally ring;
    unrolled<8>([&](int i) { ring.add({rows[i + (i >= 4)]}); });
    Tally square = ring, all = ring >> 1;
    square.add({rows[4]}), all.add(square), all.add(square >> 2);
    const auto side = [&](int first, int step) {
      const Ints line = rows[first] | rows[first + step] | rows[first + 2 * step];
      return line | line >> 1 | line >> 2;
    };
    const Ints on_both_sides = (side(0, 1) & side(6, 1)) | (side(0, 3) & side(2, 3)) | (square.one & square.one >> 2);
    return all.three | (all.two & ~on_both_sides);
  }

  // Lists this member's words with their marks, and in the top bits the parities of z and y. Returns how many.
  __device__ int mark(int direction) {
    const int pitch = grid_.pitch, origin = grid_.row(0, -1), end = grid_.row(grid_.planes - 1, grid_.rows);
    const int across = (direction < 2 ? grid_.plane() : pitch) * (direction % 2 ? 1 : -1);
    int listed = 0, kept = 0;
    const auto may_change = [&](int first, Span at) {
      const Ints own = load<Int>(words_, at);
      if (!any(own != 0)) return false;
      const Ints open = own & ~(direction < 4    ? load<Int>(words_ + across, at)
                                : direction == 4 ? west_of(words_, at)
                                                 : east_of(words_, at));
      if (!any(open != 0)) return true;
      const Ints loose = own & off_curves(only(at, own != 0)), marks = open & loose;
      if (!any(marks != 0)) return any(loose != 0);
      const int offset = first - origin, row = offset / pitch, z = row / (grid_.rows + 2);
      const Ints rows = row - z * (grid_.rows + 2) + quotient(offset - row * pitch + lane_index(), pitch);
      const Ints planes = quotient(rows, grid_.rows + 2), y = rows - planes * (grid_.rows + 2) - 1;
      append(listed_words_ + listed, marks != 0, at.index());
      append(listed_marks_ + listed, marks != 0, marks | (y & 1) << 30 | ((z + planes) & 1) * INT32_MIN);
      listed += count(marks != 0);
      return true;
    };
    for (int batch = 0; batch < live_; batch += kLanes) {
      const Ints firsts = load<Int>(live_spans_, span(batch, live_));
      Mask is_live{};
      GEOSKEL_NO_UNROLL
      for (int lane = 0; lane < min(live_ - batch, kLanes); ++lane) {
        const int first = lane_value(firsts, lane);
        if (!kIsGpu && first + kLanes <= end ? may_change(first, span(first)) : may_change(first, span(first, end)))
          is_live |= lane_index() == lane;
      }
      sync_lanes();  // The list shrinks in place.
      append(live_spans_ + kept, is_live, firsts), kept += count(is_live);
    }
    live_ = kept;
    return listed;
  }

  // Others may be removing voxels of the same words, but none that these touch.
  __device__ Mask remove_simple(Span at) const {
    sync_lanes();
    const Ints words = load<Int>(queued_words_, at), bits = load<Int>(queued_bits_, at);
    Ints cubes{};
    const auto gather = [&](Scattered from, auto three_of) {
      unrolled<9>([&](int i) { cubes |= three_of(atomic_load(row_around(i), from)) << 3 * i; });
    };
    gather({words, at.active()}, [&](Ints word) { return word << 1 >> bits & 7; });
    if (const Mask is_first = bits == 0, is_edge = at.active() & (is_first | (bits == kWordPixels - 1)); any(is_edge))
      gather({is_first ? words - 1 : words + 1, is_edge},
             [&](Ints word) { return is_first ? word >> (kWordPixels - 1) : (word & 1) << 2; });
    const Mask is_removed = at.active() & is_simple(cubes);
    const auto remove = [&](Int word, Int bit) {
      kTeam > 1 ? atomic_add(words_ + word, -(1 << bit)) : void(words_[word] -= 1 << bit);
    };
    each_lane(is_removed, remove, words, bits);
    sync_lanes();
    return is_removed;
  }

  const Task& task_;
  WordGrid grid_;
  int parity_;
  int *words_, *queued_words_, *queued_bits_, *listed_words_, *listed_marks_, *live_spans_;
  int live_;
};

// One of CUDA's steps. A team peels a window in shared memory, and moves its core to the map's other buffer.
struct PeelWindows : BitMaps {
  // Each subfield carries the error at a window's edge one voxel into the halo. So the halo's rim can lie where a
  // grid has its empty rows and words.
  static constexpr int kCore = 8, kHalo = 4, kSide = kCore + 2 * kHalo, kCoreWords = 6, kPitch = kCoreWords + 2;

  int* last_change;  // for each map, the steps up to the last that removed something
  int step;

  __host__ __device__ static WordGrid window() { return {kPitch, kSide - 2, kSide - 2, true}; }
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
    // Each member moves kShare spans of the window's cells, of which those from kCoreStart lie in the core's planes.
    constexpr int kShare = kSide * kSide * kPitch / (kTeam * kLanes);
    constexpr int kCoreStart = kShare * kHalo / kSide, kCoreShare = kShare * kCore / kSide;
    const auto cells = [&](int i) { return span((i * kTeam + task.member.rank) * kLanes); };
    // The words of the grid that those cells hold, if they are at least so far inside the window.
    const auto within = [&](int i, int rows, int words) {
      const Ints cell = cells(i).index(), x = cell % kPitch, y = cell / kPitch % kSide, z = cell / (kPitch * kSide);
      const auto holds = [](Ints at, int first, int end) { return (at >= first) & (at < end); };
      const Vec3<Ints> there{core.z - kHalo + z, core.y - kHalo + y, core.x - 1 + x};
      return Scattered{(there.z + 1) * grid.plane() + (there.y + 1) * grid.pitch + 1 + there.x,
                       holds(y, rows, kSide - rows) & holds(x, words, kPitch - words) & holds(there.z, 0, grid.planes) &
                           holds(there.y, 0, grid.rows) & holds(there.x, 0, grid.pitch - 1)};
    };

    int* local = reinterpret_cast<int*>(task.scratch_of(0));
    const auto fetch = [&](int i, int rows, int words) {
      return load<Int>(this->words(task.map, step), within(i, rows, words));
    };
    const auto whole = several<kShare>([&](int i) { return fetch(i, 0, 0); });
    const auto before = several<kCoreShare>([&](int i) { return fetch(kCoreStart + i, kHalo, 1); });
    unrolled<kShare>([&](int i) { store(local + 1, cells(i), whole[i]); });
    if (task.member.rank == 0) once([&] { local[0] = local[own.size() - 1] = 0; });
    Ints seen{}, removed{};
    unrolled<kCoreShare>([&](int i) { seen |= before[i]; });
    if (any_in_team(task, seen != 0))
      Peeling(task, own, (kHalo - 1) % 2, local, local + own.size() + task.member.rank * Peeling::memory_size(own))
          .peel(step % kDirections);
    sync_team(task);

    unrolled<kCoreShare>([&](int i) {
      const Ints after = load<Int>(local + 1, cells(kCoreStart + i));
      removed |= before[i] & ~after;
      store(words(task.map, step + 1), within(kCoreStart + i, kHalo, 1), after);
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
    Peeling peeling(task, grid, 0, words(task.map, 0), own);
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
