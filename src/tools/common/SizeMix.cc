#include "tools/common/SizeMix.h"

#include <fmt/core.h>

#include <algorithm>

#include "tools/common/CommonArguments.h"

namespace msgr::tool {

SizeMix::SizeMix(std::string_view flag, std::string_view text) {
  for (size_t start = 0; start <= text.size();) {
    const std::string_view entry = text.substr(start, text.find(',', start) - start);
    start += entry.size() + 1;
    const size_t dash = entry.find('-', 1);  // One in front is a minus sign.
    const uint64_t first = parse_bytes(flag, entry.substr(0, dash));
    const uint64_t last = dash == entry.npos ? first : parse_bytes(flag, entry.substr(dash + 1));
    if (first > last) {
      throw std::runtime_error(fmt::format(
          "{} cannot be '{}'; a range begins with its smaller size", flag, printable(entry)));
    }
    ranges_.push_back({first, last});
    smallest_ = std::min(smallest_, first);
    largest_ = std::max(largest_, last);
  }
}

uint64_t SizeMix::draw(uint64_t operation) const {
  // SplitMix64's first round. A generator with state could not say what an earlier operation sent.
  uint64_t bits = (operation + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
  const Range& range = ranges_[(bits >> 48U) * ranges_.size() >> 16U];
  return range.first + ((bits >> 16U & UINT32_MAX) * (range.last - range.first + 1) >> 32U);
}

uint64_t SizeMix::mean() const {
  uint64_t sum = 0;
  for (const Range& range : ranges_) {
    sum += range.first + range.last;
  }
  return sum / (2 * ranges_.size());
}

std::string SizeMix::to_string() const {
  std::string text;
  for (const Range& range : ranges_) {
    text += fmt::format("{}{}", text.empty() ? "" : ",", range.first);
    text += range.last == range.first ? "" : fmt::format("-{}", range.last);
  }
  return text;
}

}  // namespace msgr::tool
