// Guo and Hall's two-pass thinning, on rows packed into words: each lane decides for 30 pixels at once.
#pragma once

#include "core/labels.cuh"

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

// A map's words, with an empty word after each row and an empty row above and below.
struct WordRows {
  int pitch, first, end, size;

  explicit WordRows(Shape shape)
      : pitch(ceil_div(shape.width, kWordPixels) + 1),
        first(pitch + 1),
        end(first + shape.height * pitch),
        size(end + pitch + 1) {}

  // Returns whether this team member removed anything.
  __device__ bool pass(const int* from, int* to, bool is_second, int rank) const {
    Ints removed{};
    for (int i = first + rank * kLanes; i < end; i += kTeam * kLanes) {
      const Span at = span(i, end);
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
    }
    return any(removed != 0);
  }
};

inline void thin(const MaskCall& call, uint8_t* thinned) {
  Workspace work(call.device);
  const Labels labels = read_mask(work, call);
  const Shape shape = call.layout.shape;
  const WordRows rows(shape);
  const int64_t maps = call.layout.maps();
  int* all_words = work.take<int>(2 * maps * rows.size);

  launch(call.device, maps, shape.height, [=] __device__(Task task) {
    const uint8_t* bytes = labels.bytes + task.flat * shape.width;
    int* words = all_words + 2 * task.map * rows.size + rows.first + task.index * rows.pitch;
    for (int word = 0; word < rows.pitch; ++word) {
      const int left = word * kWordPixels, right = min(left + kWordPixels, shape.width);
      uint32_t bits = 0;
      for (int x = left; x < right; x += kLanes) bits |= ballot(load<Int>(bytes, span(x, right)) == kOn) << (x - left);
      store_once(words + word, int(bits & ((1u << kWordPixels) - 1)));
    }
  });

  // One team repeats the passes until its map stops changing, so the host never has to ask.
  launch_teams(call.device, maps, 1, 1, [=] __device__(Task task) {
    int *words = all_words + 2 * task.map * rows.size, *halfway = words + rows.size;
    if (task.rank == 0) {
      const auto clear = [&](Span at) { store(words, at, ints(0)), store(halfway, at, ints(0)); };
      each_span(0, rows.first, clear);
      each_span(rows.end, rows.size, clear);
    }
    sync_team();
    for (bool changed = true; changed;) {
      changed = rows.pass(words, halfway, false, task.rank);
      sync_team();
      changed |= rows.pass(halfway, words, true, task.rank);
      store_once(task.scratch, Real(changed));
      sync_team();
      for (int member = 0; member < kTeam; ++member) changed |= task.scratch[member - task.rank] != 0;
    }
  });

  launch(call.device, maps, shape.height, [=] __device__(Task task) {
    const int* words = all_words + 2 * task.map * rows.size + rows.first + task.index * rows.pitch;
    for (int left = 0; left < shape.width; left += kWordPixels)
      each_span(left, min(left + kWordPixels, shape.width), [&](Span at) {
        store(thinned + task.flat * shape.width, at, ints(words[left / kWordPixels]) >> (at.index() - left) & 1);
      });
  });
}

}  // namespace GEOSKEL_KERNELS
