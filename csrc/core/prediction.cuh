// How a loss reads one map's prediction and writes its gradient, with the activation applied on the way.
#pragma once

#include "core/dtypes.cuh"
#include "core/labels.cuh"
#include "primitives/tiles.cuh"

namespace GEOSKEL_KERNELS {

// Pixels that do not count have p = 0.
struct Pixels {
  Reals raw;    // the input as given
  Reals p;      // in [0, 1]
  Reals rest;   // 1 - p, accurate also where p rounds to 1
  Reals slope;  // dp / d raw; zero where the pixel does not count
  Mask counted, on;

  __device__ static Pixels of_probabilities(Reals given, Ints label) {
    const Mask counted = label != kIgnored;
    const Reals raw = counted ? given : reals(0), p = min(max(raw, Real(0)), Real(1));
    return {raw, p, 1 - p, ones_where(counted), counted, label == kOn};
  }

  __device__ static Pixels of_logits(Reals given, Ints label) {
    const Mask counted = label != kIgnored;
    const Reals raw = counted ? given : reals(-kInfinity);
    const Reals odds = exp(max(-abs(raw), -kInfinity)), larger = quick_divide(reals(1), 1 + odds),
                smaller = odds * larger;
    return {raw, raw > 0 ? larger : smaller, raw > 0 ? smaller : larger, larger * smaller, counted, label == kOn};
  }
};

// In pixels. Long chains of arithmetic keep the processor from reaching the next loads by itself.
constexpr int kReadAhead = 512;

struct Map {
  Array input;
  const uint8_t* labels;
  Real* gradient;  // null when nobody needs it
  Real scale;      // the result's derivative by this map's value
  const MapInfo& info;
  int* faults;
  int pixels;
  bool has_logits, accumulates;

  // Reads the kCount spans at(i).
  template <int kCount, class At>
  __device__ Several<Pixels, kCount> read_several(At at) const {
    if constexpr (std::is_same_v<decltype(at(0)), Span>) prefetch(input.data, at(0) + kReadAhead, input.element_bytes);
    const auto label = several<kCount>([&](int i) { return load<Int>(labels, at(i)); });
    const auto given = load_prediction<kCount>(input, at);
    if (has_logits) return several<kCount>([&](int i) { return Pixels::of_logits(given[i], label[i]); });
    return several<kCount>([&](int i) { return Pixels::of_probabilities(given[i], label[i]); });
  }

  template <class At>
  __device__ Pixels read(const At& at) const {
    return read_several<1>([&](int) { return at; })[0];
  }

  // Calls body(span, pixels, fetch(span)) for each of them. `fetch` loads whatever else the body needs.
  template <int kCount, class At, class Fetch, class Body>
  __device__ void read_with(At at, Fetch fetch, Body body) const {
    const auto fetched = several<kCount>([&](int i) { return fetch(at(i)); });
    const auto pixels = read_several<kCount>(at);
    unrolled<kCount>([&](int i) { body(at(i), pixels[i], fetched[i]); });
  }

  // kCount of a square's spans, from number `first`.
  template <int kCount>
  GEOSKEL_OUT_OF_LINE __device__ Several<Pixels, kCount> read_part(const Square& square, int first) const {
    return read_several<kCount>([&](int i) { return square.at(first + i); });
  }

  // Calls body(i, pixels) for the square's spans, and perhaps for inactive ones.
  template <int kOnGpu = kSquareSpans, class Body>
  __device__ void each_in(const Square& square, Body body) const {
    constexpr int kCount = kInFlight<kOnGpu>;
    square.each_batch<kCount>([&](int first) {
      const auto pixels = read_several<kCount>([&](int i) { return square.at(first + i); });
      unrolled<kCount>([&](int i) { body(first + i, pixels[i]); });
    });
  }

  // The input that stands for probability p. Kernels that must agree on a pixel compare `raw` with it, because two
  // copies of the sigmoid may round differently.
  __device__ Real raw_at(Real p) const {
    return p < 0 ? -kInfinity : p >= 1 ? kInfinity : has_logits ? log(p / (1 - p)) : p;
  }

  // What earlier terms have left in the gradient.
  __device__ Reals earlier_gradient(Span at) const { return accumulates ? load(gradient, at) : reals(0); }

  // Takes the derivative by `raw`. A term's first pass must write every pixel.
  __device__ void write_gradient(Span at, Reals derivative, Reals earlier = reals(0)) const {
    if (!gradient) return;
    prefetch(gradient, at + kReadAhead, sizeof(Real));
    store(gradient, at, earlier + scale * derivative);
  }

  template <class At>
  __device__ void add_gradient(const At& at, Reals derivative) const {
    store(gradient, at, load(gradient, at) + scale * derivative);
  }

  // Calls body(map). The CPU gets a copy without branches for each of the two commonest kinds of input.
  template <class Body>
  __device__ void specialised(Body body) const {
    [[maybe_unused]] const auto as_common = [&](bool with_logits) {
      return Map{
          {input.data, Dtype::kFloat32, 4}, labels, gradient, scale, info, faults, pixels, with_logits, accumulates};
    };
    if constexpr (!kIsGpu && kIsTuned)
      if (input.element_bytes == 4) return has_logits ? body(as_common(true)) : body(as_common(false));
    body(*this);
  }

  // Calls body(span, pixels, fetch(span)) over one run.
  template <class Fetch, class Body>
  __device__ void each_pixel(int run, Fetch fetch, Body body) const {
    constexpr int kCount = kInFlight<4>;
    specialised([&](const Map& map) {
      each_batch_of_spans<kCount>(run * kRun, end_of_run(run, pixels),
                                  [&](auto at) { map.read_with<kCount>(at, fetch, body); });
    });
  }

  template <class Fetch, class Body>
  __device__ void each_checked_pixel(int run, Fetch fetch, Body body) const;
};

// Looks for NaN, and for logits passed as probabilities. A term's first pass must show it every pixel.
struct InputCheck {
  Reals farthest{};  // from one half
  Mask has_nan{};

  __device__ void see(const Pixels& pixels) {
    farthest = max(abs(pixels.raw - Real(0.5)), farthest);
    has_nan |= pixels.raw != pixels.raw;
  }

  __device__ void report(const Map& map) const {
    const Dtype dtype = map.input.dtype;
    const Real rounding = Real(dtype == Dtype::kBFloat16 ? 0x1p-7 : dtype == Dtype::kFloat16 ? 0x1p-10 : 1e-5);
    if (any(has_nan)) flag(map.faults, kNaNInput);
    if (!map.has_logits && any(farthest > Real(0.5) + rounding)) flag(map.faults, kNotProbability);
  }
};

template <class Fetch, class Body>
__device__ inline void Map::each_checked_pixel(int run, Fetch fetch, Body body) const {
  InputCheck check;
  each_pixel(run, fetch, [&](Span at, const Pixels& pixels, const auto& fetched) {
    check.see(pixels);
    body(at, pixels, fetched);
  });
  check.report(*this);
}

struct FetchNothing {
  __device__ int operator()(Span) const { return 0; }
};

struct Batch {
  Labels labels;
  Array input;
  Real* gradient;
  Real share;  // of each map in the reduction
  bool has_logits, accumulates;

  __host__ __device__ Shape shape() const { return labels.layout.shape; }
  __host__ __device__ int64_t maps() const { return labels.layout.maps(); }
  __host__ __device__ int runs() const { return count_runs(shape().pixels()); }

  __device__ Map map(int64_t map) const {
    const int pixels = shape().pixels();
    return {input + labels.layout.plane(map) * pixels,
            labels.of(map),
            gradient ? gradient + map * pixels : nullptr,
            share * labels.info[map].weight,
            labels.info[map],
            labels.faults + map,
            pixels,
            has_logits,
            accumulates};
  }
};

}  // namespace GEOSKEL_KERNELS
