// The metrics and options of a stack that the library and the command do not know.

#include <nlohmann/json.hpp>

#include "msg/Monitoring.h"
#include "msg/async/Stack.h"
#include "test/msgr/monitoring/Scenes.h"

namespace msgr::test {
namespace {

constexpr auto kGauge = StackMetric::Kind::gauge;
constexpr auto kCounter = StackMetric::Kind::counter;

/// It carries nothing, and reports the metrics that a test has set.
class PipeStack final : public NetworkStack {
 public:
  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& /*address*/) override {
    return Error(Errc::not_supported, "it does not listen");
  }
  std::unique_ptr<ConnectedSocket> connect(Worker& /*worker*/,
                                           const DialOptions& /*options*/) override {
    return nullptr;
  }
  StackStats stats() const override { return {.metrics = metrics}; }

  std::vector<StackMetric> metrics;
};

class OutsideStack : public testing::Test {
 protected:
  /// Only the pool's Config declares the stack's option.
  Result<std::unique_ptr<Messenger>> create(std::vector<StackMetric> metrics) {
    stack = std::make_shared<PipeStack>();
    stack->metrics = std::move(metrics);
    OptionTable table;
    table.declare({{"ms_pipe_bytes", Option::Type::size, "64K", kAwkwardText, 4096}}).check();
    const StackFactory factory = [made = stack](const StackContext& /*context*/) {
      return std::shared_ptr<NetworkStack>(made);
    };
    MessengerOptions options{.workers = *WorkerPool::create(
                                 {.config = Config(table), .stacks = {{"async+pipe", factory}}})};
    options.config.set("ms_type", "async+pipe").check();
    options.config.set("ms_admin_socket", path).check();
    return Messenger::create(options);
  }

  std::unique_ptr<Messenger> start(std::vector<StackMetric> metrics) {
    std::unique_ptr<Messenger> messenger = *create(std::move(metrics));
    messenger->start().check();
    return messenger;
  }

  static nlohmann::json metrics_in(const std::string& json) {
    return nlohmann::json::parse(json).at("messengers").at(0).at("stack").at("metrics");
  }

  const TempFolder folder;
  const std::string path = folder.path("admin");
  std::shared_ptr<PipeStack> stack;
};

TEST_F(OutsideStack, ItsMetricsAppearInEveryForm) {
  const auto messenger = start({{"pipe_dials", std::string(kAwkwardText), kCounter, 3},
                                {"pipe_ends", "Open ends.", kGauge, 2}});
  EXPECT_EQ(messenger->stats().stack.metrics.at(1).value, 2U);
  EXPECT_EQ(metrics_in(run(bare_command({"stats", path, "--json"})).out).dump(),
            R"({"pipe_dials":3,"pipe_ends":2})");
  EXPECT_TRUE(
      contains(run(bare_command({"stats", path})).out, "\nstack: pipe_dials=3 pipe_ends=2\n"));

  const auto second = start({{"pipe_ends", "Another help text.", kGauge, 5}});
  const std::string page = run(bare_command({"stats", path, "--prometheus"})).out;
  EXPECT_TRUE(promtool_accepts(page));
  EXPECT_EQ(metric(page, "msgr_stack_pipe_dials_total"), 3);
  EXPECT_EQ(metric(page, "msgr_stack_pipe_ends", R"(messenger="1")"), 5);
  EXPECT_EQ(occurrences(page, "# TYPE msgr_stack_pipe_ends gauge\n"), 1U);
  EXPECT_TRUE(contains(page, R"(pipe_dials_total a"b\\c\\x0ad\\x1b[2J\\xff{}é)"));
}

TEST_F(OutsideStack, AnInvalidMetricIsAnErrorAtFirstAndLeftOutLater) {
  const StackMetric sound{"pipe_dials", "Dials.", kCounter, 1};
  const std::pair<StackMetric, std::string_view> cases[] = {
      {{"", "Help."}, "begins with a letter"},
      {{std::string(kAwkwardText), "Help."}, "begins with a letter"},
      {{"pipe_dials_total", "Help.", kGauge}, "leave out _total"},
      {{"pipe_ends", " "}, "needs a help text"},
      {{"pipe_dials", "Help."}, "'pipe_dials' is not valid: another metric has that name"},
      {{"queue_pairs", "Help.", kGauge}, "another metric has that name"},
  };
  for (const auto& [bad, reason] : cases) {
    EXPECT_TRUE(contains(create({sound, bad}).error().message(), reason));
    const auto messenger = *create({sound});
    const std::string page = stats_as_prometheus({messenger.get()});
    stack->metrics.push_back(bad);
    EXPECT_EQ(metrics_in(stats_as_json({messenger.get()})).dump(), R"({"pipe_dials":1})");
    EXPECT_EQ(stats_as_prometheus({messenger.get()}), page);
  }
}

TEST_F(OutsideStack, TheFiguresOfSeveralAddUp) {
  StackStats sum{1, 2, 3, 4, 5, {{"a", "A.", kCounter, 1}, {"b", "B.", kGauge, 2}}};
  sum += {10, 20, 30, 40, 50, {{"b", "B.", kGauge, 3}, {"a", "A.", kGauge, 4}}};
  EXPECT_EQ(std::tuple(sum.copied_bytes, sum.pinned_bytes, sum.quarantined_bytes, sum.credit_stalls,
                       sum.queue_pairs),
            std::tuple(11U, 22U, 33U, 44U, 55U));
  ASSERT_EQ(sum.metrics.size(), 3U);
  EXPECT_EQ(sum.metrics[0].value, 1U);
  EXPECT_EQ(sum.metrics[1].value, 5U);
}

TEST_F(OutsideStack, TheCommandShowsAndChecksItsOptionsByAskingTheDaemon) {
  const auto messenger = start({});
  const std::string file = folder.write("ceph.conf", "ms type = async+pipe\nms pipe bytes = 8K");
  const Words show = bare_command({"config", "-c", file, "--options-from", path});

  const Finished json = run(show + Words{"--json"});
  ASSERT_EQ(json.status, 0) << json;
  EXPECT_EQ(json.err, "");
  EXPECT_EQ(nlohmann::json::parse(json.out).at("ms_pipe_bytes"),
            (nlohmann::json{{"value", 8192}, {"source", file + ":2"}}));
  EXPECT_TRUE(contains(run(show + Words{"--ms_pipe_bytes=12K"}).out, " 12K "));
  EXPECT_EQ(run(show + Words{"--ms_type=async+auto", "--ms_async_auto_stacks=pipe posix"}).status,
            0);
  EXPECT_TRUE(failed_with(run(show + Words{"--ms_pipe_bytes=1"}), "a size, at least 4K"));
  EXPECT_TRUE(failed_with(run(show + Words{"--ms_pipe_byte=1"}), "nearest name is ms_pipe_bytes"));
  EXPECT_TRUE(failed_with(run(show + Words{"--ms_type=async+pope"}), "async+pipe"));
  EXPECT_TRUE(failed_with(run(bare_command({"config", "--options-from", folder.path("none")})),
                          "cannot get options from"));
}

TEST_F(OutsideStack, AFileWithItsOptionsOnlyMakesTheCommandWarn) {
  const Finished finished =
      run(bare_command({"config", "-c", folder.write("ceph.conf", "ms pipe bytes = 8K")}));
  EXPECT_EQ(finished.status, 0);
  EXPECT_TRUE(contains(finished.err, "there is no option ms_pipe_bytes"));
}

}  // namespace
}  // namespace msgr::test
