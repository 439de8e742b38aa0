// The Python face of the matcher. It takes NumPy arrays and works without the GIL.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <limits>

#include "matching.h"

namespace py = pybind11;

namespace geoskel::matching {
namespace {

// Leaves room to add a radius to a coordinate in 32 bits.
constexpr py::ssize_t kMaxPixels = std::numeric_limits<int32_t>::max() / 4;

PixelSet make_pixel_set(const py::array_t<bool, py::array::c_style>& mask, bool drop_isolated) {
  if (mask.ndim() != 2 || mask.size() == 0) throw py::value_error("the mask must be a non-empty 2-D array");
  if (mask.size() > kMaxPixels) throw py::value_error("the mask has too many pixels to match");
  const auto* bytes = reinterpret_cast<const uint8_t*>(mask.data());
  const auto height = static_cast<int32_t>(mask.shape(0)), width = static_cast<int32_t>(mask.shape(1));
  const py::gil_scoped_release released;
  return PixelSet(bytes, height, width, drop_isolated);
}

py::array_t<int32_t> match(const PixelSet& predicted, const PixelSet& truth, double radius, bool least_distance) {
  if (predicted.height() != truth.height() || predicted.width() != truth.width()) {
    throw py::value_error("the two masks differ in size");
  }
  if (!(radius >= 0)) throw py::value_error("the radius must not be negative");
  py::array_t<int32_t> partners(predicted.size());
  int32_t* output = partners.mutable_data();
  {
    const py::gil_scoped_release released;
    const Disc disc(std::min(radius, distance({0, 0}, {truth.height(), truth.width()})));
    Side predicted_side(predicted), true_side(truth);
    const bool fewer_predicted = predicted.size() < truth.size();
    Side& sources = fewer_predicted ? predicted_side : true_side;
    Side& targets = fewer_predicted ? true_side : predicted_side;
    match_most(sources, targets, disc);
    if (least_distance) minimise_distance(sources, targets, disc);
    std::copy(predicted_side.partner.begin(), predicted_side.partner.end(), output);
  }
  return partners;
}

}  // namespace
}  // namespace geoskel::matching

PYBIND11_MODULE(_geoskel_matching, module) {
  using namespace geoskel::matching;
  py::class_<PixelSet>(module, "PixelSet", "The true pixels of a 2-D bool array, numbered in row-major order.")
      .def(py::init(&make_pixel_set), py::arg("mask"), py::arg("drop_isolated") = false)
      .def("__len__", &PixelSet::size);
  module.def("match", &match, py::arg("predicted"), py::arg("truth"), py::arg("radius"),
             py::arg("least_distance") = false,
             "A maximum one-to-one matching within `radius`: each predicted pixel's partner, or -1.");
}
