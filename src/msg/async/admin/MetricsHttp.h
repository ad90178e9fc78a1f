#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace msgr::monitoring {

/// The whole HTTP response to `request`, or nothing if that is incomplete and within its limit.
/// `make_page` gets the number of connections to list.
std::string answer_scrape(std::string_view request,
                          const std::function<std::string(size_t)>& make_page);

}  // namespace msgr::monitoring
