#include "test/msgr/auth/Fixtures.h"

#include <sys/stat.h>

#include <algorithm>

#include "msg/auth/Keyring.h"
#include "test/msgr/support/Environment.h"

namespace msgr::test {

testing::AssertionResult mentions(std::string_view text, std::string_view part) {
  return testing::AssertionResult(text.find(part) != std::string_view::npos)
         << "looked for \"" << printable(part) << "\" in \"" << printable(text.substr(0, 4000))
         << '"';
}

std::string Keyrings::generate(std::string_view file, const Words& names) const {
  for (const std::string& name : names) {
    EXPECT_EQ(add_key(path(file), name).message(), "");
  }
  return path(file);
}

std::string Keyrings::copy(const std::string& from, std::string_view file,
                           const Words& names) const {
  std::string text;
  for (const std::string& name : names) {
    text += *export_key(from, name);
  }
  return write(file, text);
}

std::string Keyrings::write(std::string_view file, std::string_view text) const {
  EXPECT_EQ(::chmod(folder_.write(file, text).c_str(), 0600), 0);
  return path(file);
}

LogSink CapturedLog::sink() {
  return [this](LogLevel /*level*/, std::string_view line) {
    const std::lock_guard lock(mutex_);
    text_.append(line).push_back('\n');
  };
}

std::string CapturedLog::text() const {
  const std::lock_guard lock(mutex_);
  return text_;
}

size_t CapturedLog::lines() const { return static_cast<size_t>(std::ranges::count(text(), '\n')); }

MessengerOptions options_for(const std::string& name, const std::string& options) {
  const Result<EntityName> numbered = EntityName::parse(name);
  return {.name = numbered ? *numbered : *EntityName::parse(name.substr(0, name.find('.'))),
          .config = test_config(options),
          .auth_name = name};
}

AuthStep step_now(AuthExchange& exchange, std::string_view payload, bool peer_done) {
  std::optional<AuthStep> answer;
  exchange.step(as_bytes(payload), peer_done, [&](AuthStep step) { answer = std::move(step); });
  return answer.value();
}

}  // namespace msgr::test
