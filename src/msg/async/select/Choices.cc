#include "msg/async/select/Choices.h"

#include <fmt/core.h>

#include <algorithm>

#include "msg/config/Values.h"
#include "msg/internal/Text.h"

namespace msgr::selection {
namespace {

constexpr std::string_view kListOption = "ms_async_auto_stacks";
constexpr std::string_view kTypePrefix = "async+";

Error bad_list(const Config& config, const std::string& problem) {
  return {Errc::invalid_argument,
          fmt::format("{} cannot be '{}' (from {}); {}", kListOption,
                      printable(config.get(kListOption)), config.source(kListOption), problem)};
}

std::string short_name(std::string_view type) {
  const std::string name = lower_case(type);
  return name.substr(name.starts_with(kTypePrefix) ? kTypePrefix.size() : 0);
}

Result<std::shared_ptr<NetworkStack>> make_listed_stack(const StackContext& context,
                                                        const std::string& name) {
  if (name == "auto") {
    return bad_list(context.config, "it cannot list auto itself");
  }
  std::string known;
  for (const auto& [type, factory] : context.stacks) {
    if (short_name(type) == name) {
      // It is not told of other stacks, so one that wraps async+auto cannot recurse without end.
      StackContext own = context;
      own.stacks.clear();
      return factory(own);
    }
    known += type == "async+auto" ? "" : " " + short_name(type);
  }
  return bad_list(context.config,
                  fmt::format("'{}' is not among the stacks:{}", printable(name), known));
}

/// What is wrong with the traits of `choice`, beside those of the `others`. Empty if nothing is.
std::string find_problem(const Choice& choice, const std::vector<Choice>& others) {
  const auto overlaps = [own =
                             std::string_view(choice.traits.hello_prefix)](std::string_view other) {
    return own.starts_with(other) || other.starts_with(own);
  };
  if (std::min(choice.traits.dial_timeout, choice.traits.retry_interval) <= Duration::zero()) {
    return fmt::format("{} must have a dial_timeout and a retry_interval above 0", choice.name);
  }
  if (overlaps("ceph v")) {
    return fmt::format("the hello of {} cannot be told from plain TCP", choice.name);
  }
  for (const Choice& other : others) {
    if (other.candidate != nullptr && overlaps(other.traits.hello_prefix)) {
      return fmt::format("the hello of {} cannot be told from that of {}", choice.name, other.name);
    }
  }
  return {};
}

}  // namespace

Error Choices::read_list(const StackContext& context) {
  const Config& config = context.config;
  std::vector<std::string> seen;
  for (const std::string& word : list_words(config.get(kListOption))) {
    const std::string name = short_name(word);
    if (std::ranges::count(seen, name) > 0) {
      continue;
    }
    seen.push_back(name);
    const Result<std::shared_ptr<NetworkStack>> made = make_listed_stack(context, name);
    if (made.error().code() == Errc::invalid_argument) {
      return made.error();
    }
    if (!made) {
      if (!tcp) {
        list.push_back({.name = name, .why_unavailable = made.error().message()});
      }
    } else if (!*made) {
      return bad_list(config, fmt::format("the factory of {} returned a null pointer", name));
    } else if ((*made)->is_plain_tcp()) {
      tcp = tcp ? tcp : *made;
    } else if ((*made)->candidate() == nullptr) {
      return bad_list(config, fmt::format("{} is no candidate; use it as the ms_type", name));
    } else if (tcp) {
      return bad_list(config, fmt::format("{} would never be tried; put it before TCP", name));
    } else {
      Choice choice{.name = name, .candidate = (*made)->candidate()};
      choice.traits = choice.candidate->traits();
      if (const std::string problem = find_problem(choice, list); !problem.empty()) {
        return bad_list(config, problem);
      }
      if (!allocator && choice.traits.prefers_own_memory) {
        allocator = *made;
      }
      stacks.push_back(*made);
      list.push_back(std::move(choice));
    }
  }
  if (!tcp) {
    std::string problem = "it must end with a plain TCP stack that works here, such as posix";
    for (const Choice& choice : list) {
      problem +=
          choice.candidate != nullptr ? "" : "; " + choice.name + ": " + choice.why_unavailable;
    }
    return bad_list(config, problem);
  }
  allocator = allocator ? allocator : tcp;
  Duration all_dials{};
  for (Choice& choice : list) {
    if (choice.candidate != nullptr) {
      const bool tcp_is_next = choice.candidate == stacks.back()->candidate();
      choice.history =
          std::make_unique<PathHistory>(choice.traits.retry_interval, log,
                                        tcp_is_next ? "using TCP" : "not using " + choice.name);
      all_dials += std::min(choice.traits.dial_timeout, handshake_timeout);
    }
  }
  // The messenger would give up before TCP had its turn, each time. So they share the time.
  if (all_dials >= handshake_timeout) {
    const Duration share = handshake_timeout / (std::ssize(stacks) + 1);
    for (Choice& choice : list) {
      choice.traits.dial_timeout = std::min(choice.traits.dial_timeout, share);
    }
  }
  return {};
}

std::string summarise(const std::vector<SkippedStack>& skipped) {
  std::string text;
  bool all_alike = true;
  for (const auto& [stack, reason] : skipped) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : ". ", stack, reason);
    all_alike = all_alike && reason == skipped.front().reason;
  }
  return all_alike && !skipped.empty() ? skipped.front().reason : text;
}

}  // namespace msgr::selection
