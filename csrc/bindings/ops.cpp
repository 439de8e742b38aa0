// The ops' schemas and outputs, for both devices. geoskel_ops/arguments.py explains bad arguments to the user; the
// checks here only keep the kernels within their buffers.
#include <torch/csrc/stable/library.h>

#include "bindings/runtime.h"

namespace geoskel {
namespace {

using MaybeTensor = std::optional<Tensor>;

bool is_float64(const Tensor& tensor) { return tensor.scalar_type() == ScalarType::Double; }
int32_t real_type(bool is_float64) { return is_float64 ? aoti_torch_dtype_float64() : aoti_torch_dtype_float32(); }
Sizes sizes_of(const Tensor& tensor) { return tensor.sizes().vec(); }

// (H, W), (B, H, W), (B, C, H, W) or (B, C, D, H, W).
Layout layout_of(const Sizes& sizes, bool include_background = true) {
  const size_t rank = sizes.size();
  STD_TORCH_CHECK(rank >= 2 && rank <= 5, "expected 2 to 5 dimensions");
  const int64_t depth = rank == 5 ? sizes[2] : 1, height = sizes[rank - 2], width = sizes[rank - 1];
  STD_TORCH_CHECK(depth * height * width > 0 && depth * height * width <= 1 << 29, "unsupported map size");
  const Layout layout{{int(depth), int(height), int(width), rank == 5 ? 3 : 2},
                      rank > 2 ? sizes[0] : 1,
                      rank > 3 ? int(sizes[1]) : 1,
                      include_background ? 0 : 1};
  STD_TORCH_CHECK(layout.scored() >= 0, "no channel to leave out");
  STD_TORCH_CHECK(layout.samples * layout.channels < int64_t(1) << 31, "a call takes fewer than 2^31 maps");
  return layout;
}

Spacing read_spacing(Session& session, const Layout& layout, const MaybeTensor& per_sample, Vec3<double> shared) {
  STD_TORCH_CHECK(!per_sample || per_sample->numel() == layout.samples * layout.shape.axes, "bad spacing size");
  return {shared, session.read(per_sample)};
}

// Whether a target or mask has one plane for each sample, and not one for each channel.
bool is_per_sample(const MaybeTensor& tensor, const Tensor& input, const Layout& layout) {
  if (!tensor || tensor->numel() == input.numel()) return false;
  STD_TORCH_CHECK(tensor->numel() == layout.samples * layout.shape.pixels(), "bad target or mask size");
  return true;
}

constexpr const char* kLossArguments =
    "Tensor input, Tensor? target, Tensor[] points, Tensor? mask, Tensor? weight, "
    "Tensor? spacings, float spacing_z, float spacing_y, float spacing_x, "
    "int activation, int reduction, bool include_background, int ignore_index, bool in_float64, bool with_gradient";

template <auto kFloat32, auto kFloat64>
struct LossOp;

template <class... Own, void (*kFloat32)(const LossCall&, Own...), void (*kFloat64)(const LossCall&, Own...)>
struct LossOp<kFloat32, kFloat64> {
  static std::tuple<Tensor, Tensor> run(Tensor input, MaybeTensor target, std::vector<Tensor> points, MaybeTensor mask,
                                        MaybeTensor weight, MaybeTensor spacings, double spacing_z, double spacing_y,
                                        double spacing_x, int64_t activation, int64_t reduction,
                                        bool include_background, int64_t ignore_index, bool in_float64,
                                        bool with_gradient, Own... own) {
    // Widened here, the gradient returns to the input's dtype through loss_backward, which saturates.
    const bool is_widened = in_float64 && !is_float64(input);
    if (is_widened) input = torch::stable::to(input, ScalarType::Double);
    Session session(input, input.numel());
    Sizes sizes = sizes_of(input);
    const Layout layout = layout_of(sizes, include_background);
    Truth truth{session.read(target),
                session.read(mask),
                session.read(weight),
                is_per_sample(target, input, layout),
                is_per_sample(mask, input, layout),
                double(ignore_index),
                read_spacing(session, layout, spacings, {spacing_z, spacing_y, spacing_x}),
                {}};
    for (const Tensor& list : points) {
      STD_TORCH_CHECK(list.numel() <= 1 << 30, "too many points");
      truth.points.push_back({session.read(list), int(list.numel() / layout.shape.axes)});
    }
    STD_TORCH_CHECK(int64_t(points.size()) == (target ? 0 : layout.samples * layout.channels),
                    "bad number of point lists");
    STD_TORCH_CHECK(!weight || weight->numel() == layout.scored(), "bad weight size");
    const Array predictions = session.read(input);
    STD_TORCH_CHECK(predictions.dtype >= Dtype::kFloat16, "input must be floating point");

    if (sizes.size() > 3) sizes[1] = layout.scored();
    const int32_t real = real_type(is_float64(input));
    const Tensor gradient = session.create(with_gradient ? sizes : Sizes{0}, real);
    sizes.resize(Reduction(reduction) == Reduction::kNone ? sizes.size() - layout.shape.axes : 0);
    const Tensor value = session.create(sizes, real);
    const LossCall call{
        session.device,       layout,           predictions,      Activation(activation),
        Reduction(reduction), std::move(truth), value.data_ptr(), with_gradient ? gradient.data_ptr() : nullptr};
    (is_float64(input) ? kFloat64 : kFloat32)(call, own...);
    if (!is_widened) return {value, gradient};
    return {torch::stable::to(value, ScalarType::Float), torch::stable::to(gradient, ScalarType::Float)};
  }

  // GCC does not instantiate `run` where only a template argument names it.
  static void boxed(StableIValue* stack, uint64_t arguments, uint64_t results) {
    TORCH_BOX(&run)(stack, arguments, results);
  }
};

void scale_gradient(Session& session, const Tensor& upstream, const Tensor& gradient, Array input,
                    Activation activation, bool include_background, const Tensor& result) {
  const Layout layout = layout_of(sizes_of(result), include_background);
  const int32_t real = real_type(is_float64(result));
  STD_TORCH_CHECK(dtype_code(gradient) == real && gradient.numel() == layout.maps() * layout.shape.pixels() &&
                      dtype_code(upstream) == real && (upstream.dim() == 0 || upstream.numel() == layout.maps()) &&
                      result.is_contiguous(),
                  "bad gradient");
  const BackwardCall call{session.device,
                          layout,
                          input,
                          activation,
                          upstream.dim() > 0,
                          session.read(gradient).data,
                          session.read(upstream).data,
                          session.read(result)};
  (is_float64(result) ? Kernels<double>::loss_backward : Kernels<float>::loss_backward)(call);
}

// `input` gives the result's shape and dtype. Its values are read under softmax alone.
Tensor loss_backward(Tensor upstream, Tensor gradient, Tensor input, int64_t activation, bool include_background) {
  Session session(gradient, input.numel());
  const Tensor result = session.create(sizes_of(input), dtype_code(input));
  const Array logits = Activation(activation) == Activation::kSoftmax ? session.read(input) : Array{};
  scale_gradient(session, upstream, gradient, logits, Activation(activation), include_background, result);
  return result;
}

// For a saved gradient that already has the form of the result, and is needed no more.
void loss_backward_(Tensor upstream, Tensor gradient) {
  Session session(gradient, gradient.numel());
  scale_gradient(session, upstream, gradient, {}, Activation::kNone, true, gradient);
}

std::tuple<Tensor, Tensor> distance_transform(Tensor mask, MaybeTensor spacings, double spacing_z, double spacing_y,
                                              double spacing_x, bool is_signed, bool with_indices, bool in_float64) {
  Session session(mask, mask.numel());
  const MaskCall call{session.device, layout_of(sizes_of(mask)), session.read(mask)};
  const Spacing spacing = read_spacing(session, call.layout, spacings, {spacing_z, spacing_y, spacing_x});
  const Tensor distances = session.create(sizes_of(mask), real_type(in_float64));
  const Tensor indices = session.create(with_indices ? sizes_of(mask) : Sizes{0}, aoti_torch_dtype_int64());
  int64_t* nearest = with_indices ? static_cast<int64_t*>(indices.data_ptr()) : nullptr;
  if (in_float64)
    Kernels<double>::distance_transform(call, spacing, is_signed, static_cast<double*>(distances.data_ptr()), nearest);
  else
    Kernels<float>::distance_transform(call, spacing, is_signed, static_cast<float*>(distances.data_ptr()), nearest);
  return {distances, indices};
}

Tensor thin(Tensor mask) {
  Session session(mask, mask.numel());
  const Tensor thinned = session.create(sizes_of(mask), aoti_torch_dtype_bool());
  Kernels<float>::thin({session.device, layout_of(sizes_of(mask)), session.read(mask)},
                       static_cast<uint8_t*>(thinned.data_ptr()));
  return thinned;
}

// Calls add(name, arguments, results, kernel) for each op.
template <class Add>
void each_op(Add add) {
#define GEOSKEL_LOSS(name, own_arguments)                                     \
  add(#name, std::string(kLossArguments) + own_arguments, "(Tensor, Tensor)", \
      LossOp<&Kernels<float>::name, &Kernels<double>::name>::boxed)

  GEOSKEL_LOSS(weighted_hausdorff_loss, ", float first, float second, float alpha, float soft_min, float eps");
  GEOSKEL_LOSS(patch_point_loss, ", int patch_size, float threshold");
  GEOSKEL_LOSS(geometric_cross_entropy_loss, ", float gamma");
  GEOSKEL_LOSS(geoskeleton_loss,
               ", float whd, float ppl, float gwc, float alpha, float soft_min, float eps, int patch_size, "
               "float threshold, float gamma");
  GEOSKEL_LOSS(boundary_loss, "");
  GEOSKEL_LOSS(hausdorff_dt_loss, ", float alpha");
  GEOSKEL_LOSS(soft_cldice_loss, ", int iterations, float smooth_nr, float smooth_dr, float smooth");
  GEOSKEL_LOSS(skeleton_recall_loss, ", int radius, float smooth");

  add("loss_backward", "Tensor upstream, Tensor gradient, Tensor input, int activation, bool include_background",
      "Tensor", TORCH_BOX(&loss_backward));
  add("loss_backward_", "Tensor upstream, Tensor(a!) gradient", "()", TORCH_BOX(&loss_backward_));
  add("distance_transform",
      "Tensor mask, Tensor? spacings, float spacing_z, float spacing_y, float spacing_x, bool is_signed, "
      "bool with_indices, bool in_float64",
      "(Tensor, Tensor)", TORCH_BOX(&distance_transform));
  add("thin", "Tensor mask", "Tensor", TORCH_BOX(&thin));
}

// Each of these expands GEOSKEL_OPS, the namespace under torch.ops, before torch's macro quotes it.
#define GEOSKEL_DEFINE(ops) STABLE_TORCH_LIBRARY(ops, library)
#define GEOSKEL_IMPLEMENT(ops, device) STABLE_TORCH_LIBRARY_IMPL(ops, device, library)

#ifdef USE_CUDA
GEOSKEL_IMPLEMENT(GEOSKEL_OPS, CUDA) {
#else
GEOSKEL_DEFINE(GEOSKEL_OPS) {
  each_op([&](std::string name, std::string arguments, std::string results, auto) {
    library.def((name + "(" + arguments + ") -> " + results).c_str());
  });
}

GEOSKEL_IMPLEMENT(GEOSKEL_OPS, CPU) {
#endif
  each_op([&](const char* name, std::string, std::string, auto kernel) { library.impl(name, kernel); });
}

}  // namespace
}  // namespace geoskel
