// Keeps some freed CPU workspace for the thread's next call. malloc would hand it back to the system, and faulting the
// pages in again takes several times as long as the kernels that use them.
#pragma once

#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include <optional>

#include "kernels.h"

namespace geoskel {

class BlockCache {
 public:
  static BlockCache& of_this_thread() {
    thread_local BlockCache cache;
    return cache;
  }

  ~BlockCache() { clear(); }

  void clear() { shrink_to(0); }

  // The newest block that is large enough and wastes at most a quarter.
  std::optional<Block> take(int64_t bytes) {
    for (size_t i = blocks_.size(); i-- > 0;) {
      const Block block = blocks_[i];
      if (block.bytes < bytes || block.bytes - bytes > block.bytes / 4) continue;
      blocks_.erase(blocks_.begin() + i);
      bytes_ -= block.bytes;
      return block;
    }
    return std::nullopt;
  }

  void keep(Block block) {
    if (block.bytes > kMostBytes / 2) return release(block);
    blocks_.push_back(block);
    bytes_ += block.bytes;
    shrink_to(kMostBytes);
  }

  static void release(Block block) { aoti_torch_delete_tensor_object(static_cast<AtenTensorHandle>(block.tensor)); }

 private:
  static constexpr int64_t kMostBytes = 64 << 20;
  static constexpr size_t kMostBlocks = 128;

  // Drops the oldest first.
  void shrink_to(int64_t bytes) {
    while (bytes_ > bytes || blocks_.size() > kMostBlocks) {
      bytes_ -= blocks_.front().bytes;
      release(blocks_.front());
      blocks_.erase(blocks_.begin());
    }
  }

  std::vector<Block> blocks_;
  int64_t bytes_ = 0;
};

}  // namespace geoskel
