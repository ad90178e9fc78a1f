// The only user of Boost.Beast, which is slow to compile. It does no I/O.

#include "msg/async/admin/MetricsHttp.h"

#include <cstdlib>  // Before `system` is a macro.
#include <sstream>
#include <utility>  // Asio 1.74 needs it and does not include it.

#include "msg/internal/Text.h"
#include "msg/stats/Snapshot.h"

// These copies go by other names, for the reason that loop/Reactor.cc gives.
// NOLINTBEGIN(*-identifier-naming)
#define asio msgr_asio
#define beast msgr_beast
#define system msgr_system
// NOLINTEND(*-identifier-naming)

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/write.hpp>

namespace msgr::monitoring {
namespace {

namespace http = boost::beast::http;

constexpr uint32_t kMaxScrapeRequestBytes = 8192;

std::string http_response(http::status status, const std::string& body, bool with_body = true) {
  http::response_header<> header;
  header.result(status);
  header.set(http::field::content_type, status == http::status::ok
                                            ? "text/plain; version=0.0.4; charset=utf-8"
                                            : "text/plain; charset=utf-8");
  header.set(http::field::content_length, std::to_string(body.size()));
  header.set(http::field::connection, "close");
  if (status == http::status::method_not_allowed) {
    header.set(http::field::allow, "GET, HEAD");
  }
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << header;
  return with_body ? text.str() + body : text.str();
}

/// Nothing if the number is not valid. Other parameters are ignored.
std::optional<size_t> connections_wanted(std::string_view target) {
  constexpr std::string_view kName = "connections=";
  for (size_t at = target.find('?'); at != std::string_view::npos; at = target.find('&')) {
    target.remove_prefix(at + 1);
    if (target.starts_with(kName)) {
      const auto count =
          parse_number<size_t>(target.substr(0, target.find('&')).substr(kName.size()));
      return count && *count <= kMaxPrometheusConnections ? count : std::nullopt;
    }
  }
  return 0;
}

}  // namespace

std::string answer_scrape(std::string_view request,
                          const std::function<std::string(size_t)>& make_page) {
  request = request.substr(0, kMaxScrapeRequestBytes);
  http::request_parser<http::empty_body> parser;
  parser.header_limit(kMaxScrapeRequestBytes);
  boost::beast::error_code error;
  parser.put(boost::asio::const_buffer(request.data(), request.size()), error);
  if (error == http::error::need_more && request.size() < kMaxScrapeRequestBytes) {
    return {};
  }
  if (error == http::error::need_more || error == http::error::header_limit) {
    return http_response(http::status::request_header_fields_too_large,
                         "the request is too large\n");
  }
  if (error) {
    return http_response(http::status::bad_request, "bad request: " + error.message() + "\n");
  }
  const bool get = parser.get().method() == http::verb::get;
  if (!get && parser.get().method() != http::verb::head) {
    return http_response(http::status::method_not_allowed, "use GET\n");
  }
  const std::string_view target(parser.get().target().data(), parser.get().target().size());
  if (target.substr(0, target.find('?')) != "/metrics") {
    return http_response(http::status::not_found, "the only page is /metrics\n", get);
  }
  const std::optional<size_t> connections = connections_wanted(target);
  if (!connections) {
    return http_response(
        http::status::bad_request,
        "connections must be from 0 to " + std::to_string(kMaxPrometheusConnections) + "\n", get);
  }
  return http_response(http::status::ok, make_page(*connections), get);
}

}  // namespace msgr::monitoring
