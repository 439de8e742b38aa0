// What the kernels offer to the torch bindings, and the little they need in return. No torch type crosses this line, so
// nvcc never reads a torch header.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#if !defined(__CUDACC__) && !defined(__device__)
#define __host__
#define __device__
#endif

namespace geoskel {

enum class Dtype { kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64 };

// Contiguous elements whose type is known only at run time.
struct Array {
  void* data = nullptr;
  Dtype dtype = Dtype::kUInt8;
  int element_bytes = 1;

  __host__ __device__ Array operator+(int64_t elements) const {
    return {data ? static_cast<char*>(data) + elements * element_bytes : nullptr, dtype, element_bytes};
  }
};

template <class T>
struct Vec3 {
  T z, y, x;
};

// One map. A 2-D map is a volume of depth 1 with two axes. Indices within a map fit an int.
struct Shape {
  int depth, height, width, axes;

  __host__ __device__ int pixels() const { return depth * height * width; }
  __host__ __device__ bool is_deep() const { return depth > 1; }
  int longest_side() const { return std::max({depth, height, width}); }
};

// The maps of a call are the channels from `first_channel` on, of each sample.
struct Layout {
  Shape shape;
  int64_t samples;
  int channels, first_channel;

  __host__ __device__ int scored() const { return channels - first_channel; }
  __host__ __device__ int64_t maps() const { return samples * scored(); }
  __host__ __device__ int64_t sample(int64_t map) const { return scored() == 1 ? map : int(map) / scored(); }
  __host__ __device__ int channel(int64_t map) const { return first_channel + int(map - sample(map) * scored()); }
  __host__ __device__ int64_t plane(int64_t map) const { return sample(map) * channels + channel(map); }
};

struct Device {
  int32_t type, index;  // as torch numbers them
  void* stream;
  int threads;
};

// Runs body(thread, thread + 1, context) for each of `threads`, on torch's pool.
void on_threads(int threads, void (*body)(int64_t, int64_t, void*), void* context);

struct Block {
  void *tensor, *data;
  int64_t bytes;
};

// Uninitialised memory from torch's allocator, held until the workspace goes out of scope.
class Workspace {
 public:
  explicit Workspace(const Device& device) : device(device) {}
  Workspace(const Workspace&) = delete;
  ~Workspace() { release(); }

  // On CUDA the kernels may still be running, but torch reuses the memory only for later work on the same stream.
  void release();

  template <class T>
  T* take(int64_t count) {
    return static_cast<T*>(take_bytes(count * int64_t(sizeof(T))));
  }

  const Device device;

 private:
  void* take_bytes(int64_t bytes);
  void* take_block(int64_t bytes);

  std::vector<Block> blocks_;
  char *slab_next_ = nullptr, *slab_end_ = nullptr;
};

struct Spacing {
  Vec3<double> shared;
  Array per_sample;  // (samples, axes); takes the place of `shared` when given
};

struct PointList {
  Array coordinates;  // (count, axes)
  int count;
};

// A pixel target has one plane for each channel, or is a class map with one for each sample.
struct Truth {
  Array target, mask;
  Array weight;  // one for each scored channel, or none
  bool is_class_map, is_mask_shared;
  double ignore_index;
  Spacing spacing;
  std::vector<PointList> points;  // one for each channel of each sample, in place of `target`
};

// In the order of geoskel_ops/arguments.py.
enum class Activation { kNone, kSigmoid, kSoftmax };
enum class Reduction { kNone, kMean, kSum };

struct LossCall {
  Device device;
  Layout layout;
  Array input;
  Activation activation;
  Reduction reduction;
  Truth truth;

  void* value;     // out
  void* gradient;  // out, or null: the value's derivative by each map, or under softmax by its one-against-rest logits
};

struct BackwardCall {
  Device device;
  Layout layout;
  Array input;  // read under softmax only
  Activation activation;
  bool is_upstream_per_map;
  void* gradient;
  const void* upstream;
  Array input_gradient;  // out; may be `gradient` itself
};

struct MaskCall {
  Device device;
  Layout layout;
  Array mask;
};

// Marks the pixels within `radius` city-block steps, at most 30, of each map's skeleton. `labels` are
// core/labels.cuh's. It serves both precisions.
void mark_skeletons(const Device&, const Layout&, const uint8_t* labels, int radius, uint8_t* marked);

// Each op's .cu file defines its own, and is compiled once with Real = float and once with Real = double.
template <class Real>
struct Kernels {
  static void weighted_hausdorff_loss(const LossCall&, double first, double second, double alpha, double soft_min,
                                      double eps);
  static void patch_point_loss(const LossCall&, int64_t patch_size, double threshold);
  static void geometric_cross_entropy_loss(const LossCall&, double gamma);
  static void geoskeleton_loss(const LossCall&, double whd, double ppl, double gwc, double alpha, double soft_min,
                               double eps, int64_t patch_size, double threshold, double gamma);
  static void boundary_loss(const LossCall&);
  static void hausdorff_dt_loss(const LossCall&, double alpha);
  static void soft_cldice_loss(const LossCall&, int64_t iterations, double smooth_nr, double smooth_dr, double smooth);
  static void skeleton_recall_loss(const LossCall&, int64_t radius, double smooth);
  static void loss_backward(const BackwardCall&);

  static void distance_transform(const MaskCall&, const Spacing&, bool is_signed, Real* distances, int64_t* indices);
  static void thin(const MaskCall&, uint8_t* thinned);  // float only
};

}  // namespace geoskel
