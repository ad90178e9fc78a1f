#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace msgr::tool {

/// The sizes of a bench's operations: a list of sizes and ranges, such as `64,1K-8K`. Each entry is
/// as likely as the others, and so is each size within a range.
class SizeMix {
 public:
  /// Throws std::runtime_error, which names `flag`.
  SizeMix(std::string_view flag, std::string_view text);

  /// The same in every run, but in no order that a processor could predict.
  uint64_t size_of(uint64_t operation) const {
    return smallest_ == largest_ ? largest_ : draw(operation);
  }
  uint64_t smallest() const { return smallest_; }
  uint64_t largest() const { return largest_; }
  uint64_t mean() const;
  /// In bytes, as in `64,1024-8192`.
  std::string to_string() const;

 private:
  struct Range {
    uint64_t first = 0;
    uint64_t last = 0;
  };

  uint64_t draw(uint64_t operation) const;

  std::vector<Range> ranges_;
  uint64_t smallest_ = UINT64_MAX;
  uint64_t largest_ = 0;
};

}  // namespace msgr::tool
