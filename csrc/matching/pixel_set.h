// The marked pixels of a map, indexed so that those near a point can be listed without building a graph.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

namespace geoskel::matching {

struct Pixel {
  int32_t y, x;
};

inline double distance(Pixel a, Pixel b) {
  const double dy = a.y - b.y, dx = a.x - b.x;
  return std::sqrt(dy * dy + dx * dx);
}

// The offsets of length at most `radius`, as one half-width for each row.
class Disc {
 public:
  explicit Disc(double radius) {
    auto x = static_cast<int32_t>(radius);
    for (int32_t y = 0; y <= radius; ++y) {
      while (distance({0, 0}, {y, x}) > radius) --x;
      half_widths_.push_back(x);
    }
  }

  int32_t reach() const { return static_cast<int32_t>(half_widths_.size()) - 1; }
  int32_t half_width(int32_t dy) const { return half_widths_[std::abs(dy)]; }

 private:
  std::vector<int32_t> half_widths_;
};

// Pixels are numbered in row-major order, so those in any stretch of a row have consecutive numbers.
class PixelSet {
 public:
  // `mask` holds only the bytes 0 and 1.
  PixelSet(const uint8_t* mask, int32_t height, int32_t width, bool drop_isolated) : height_(height), width_(width) {
    const size_t area = static_cast<size_t>(height) * width;
    count_before_.reserve(area + 1);
    for (size_t start = 0; start < area;) {
      const auto* found = static_cast<const uint8_t*>(std::memchr(mask + start, 1, area - start));
      if (!found) break;
      const auto offset = static_cast<int32_t>(found - mask);
      start = offset + 1;
      const Pixel pixel{offset / width, offset % width};
      if (drop_isolated && is_isolated(mask, pixel)) continue;
      count_before_.resize(start, size());
      pixels_.push_back(pixel);
    }
    count_before_.resize(area + 1, size());
  }

  int32_t height() const { return height_; }
  int32_t width() const { return width_; }
  int32_t size() const { return static_cast<int32_t>(pixels_.size()); }
  Pixel operator[](int32_t number) const { return pixels_[number]; }

  // Calls `stop(number)` on each pixel in the disc until it returns true, and gives that number or -1.
  template <typename Stop>
  int32_t find_near(Pixel centre, const Disc& disc, Stop stop) const {
    const int32_t last_row = std::min(centre.y + disc.reach(), height_ - 1);
    for (int32_t y = std::max(centre.y - disc.reach(), 0); y <= last_row; ++y) {
      const int32_t* row = count_before_.data() + static_cast<size_t>(y) * width_;
      const int32_t half_width = disc.half_width(y - centre.y);
      const int32_t end = row[std::min(centre.x + half_width + 1, width_)];
      for (int32_t number = row[std::max(centre.x - half_width, 0)]; number < end; ++number) {
        if (stop(number)) return number;
      }
    }
    return -1;
  }

 private:
  bool is_isolated(const uint8_t* mask, Pixel pixel) const {
    int marked = 0;
    for (int32_t y = std::max(pixel.y - 1, 0); y <= std::min(pixel.y + 1, height_ - 1); ++y) {
      for (int32_t x = std::max(pixel.x - 1, 0); x <= std::min(pixel.x + 1, width_ - 1); ++x) {
        marked += mask[y * width_ + x];
      }
    }
    return marked == 1;
  }

  int32_t height_, width_;
  std::vector<Pixel> pixels_;
  std::vector<int32_t> count_before_;  // for each position of the map, and one past the last
};

}  // namespace geoskel::matching
