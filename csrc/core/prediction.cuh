// How a loss reads one map's prediction and writes its gradient, with the activation applied on the way.
#pragma once

#include "core/labels.cuh"

namespace GEOSKEL_KERNELS {

// Pixels that do not count have p = 0.
struct Pixels {
  Reals raw;    // the input as given
  Reals p;      // in [0, 1]
  Reals rest;   // 1 - p, accurate also where p rounds to 1
  Reals slope;  // dp / d raw; zero where the pixel does not count
  Mask counted, on;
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

  template <class At>
  __device__ Pixels read(const At& at) const {
    if constexpr (std::is_same_v<At, Span>) prefetch(input.data, at + kReadAhead, input.element_bytes);
    Ints label = load<Int>(labels, at);
    Mask counted = label != kIgnored;
    Reals given = load_prediction(input, at);  // without waiting for the label
    Reals raw = counted ? given : reals(has_logits ? -kInfinity : 0);
    if (!has_logits) {
      Reals p = min(max(raw, Real(0)), Real(1));
      return {raw, p, 1 - p, ones_where(counted), counted, label == kOn};
    }
    Reals odds = exp(max(-abs(raw), -kInfinity)), larger = 1 / (1 + odds), smaller = odds * larger;
    return {raw, raw > 0 ? larger : smaller, raw > 0 ? smaller : larger, larger * smaller, counted, label == kOn};
  }

  // The input that stands for probability p. Kernels that must agree on a pixel compare `raw` with it, because two
  // copies of the sigmoid may round differently.
  __device__ Real raw_at(Real p) const {
    return p < 0 ? -kInfinity : p >= 1 ? kInfinity : has_logits ? log(p / (1 - p)) : p;
  }

  // Takes the derivative by `raw`. A term's first pass must write every pixel.
  __device__ void write_gradient(Span at, Reals derivative) const {
    if (!gradient) return;
    prefetch(gradient, at + kReadAhead, sizeof(Real));
    store(gradient, at, accumulates ? load(gradient, at) + scale * derivative : scale * derivative);
  }

  template <class At>
  __device__ void add_gradient(const At& at, Reals derivative) const {
    store(gradient, at, load(gradient, at) + scale * derivative);
  }

  // Calls body(map). The CPU gets a copy without branches for each of the two commonest kinds of input.
  template <class Body>
  __device__ void specialised(Body body) const {
    const bool is_common = !kIsGpu && kIsFloat32 && input.element_bytes == 4;
    const auto as_common = [&](bool with_logits) {
      return Map{
          {input.data, Dtype::kFloat32, 4}, labels, gradient, scale, info, faults, pixels, with_logits, accumulates};
    };
    if (is_common && has_logits)
      body(as_common(true));
    else if (is_common)
      body(as_common(false));
    else
      body(*this);
  }

  template <class Body>
  __device__ void each_pixel(int run, Body body) const;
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

// Calls body(span, pixels) over one run, and checks the input.
template <class Body>
__device__ inline void Map::each_pixel(int run, Body body) const {
  InputCheck check;
  specialised([&](const Map& map) {
    each_span_of_run(run, pixels, [&](Span at) {
      const Pixels pixels = map.read(at);
      check.see(pixels);
      body(at, pixels);
    });
  });
  check.report(*this);
}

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
