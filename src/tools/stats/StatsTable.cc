#include "tools/stats/StatsTable.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>

#include "tools/stats/Brief.h"
#include "tools/stats/Diagnosis.h"

namespace msgr::tool {
namespace {

constexpr size_t kTableColumns = 120;
constexpr size_t kTextCells = 3;
constexpr size_t kCells = 12;

struct TableRow {
  /// The first kTextCells are set to the left.
  std::array<std::string, kCells> cells;
  std::vector<Finding> findings{};
  std::string otherwise{};
};

bool starts_letter(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }
size_t letters_in(std::string_view text) { return std::ranges::count_if(text, starts_letter); }

/// The first `count` letters.
std::string_view first_letters(std::string_view text, size_t count) {
  size_t end = 0;
  while (end < text.size() && (!starts_letter(text[end]) || count-- > 0)) {
    ++end;
  }
  return text.substr(0, end);
}

std::string clipped(const std::string& text, size_t count) {
  return letters_in(text) <= count ? text : std::string(first_letters(text, count - 1)) + "~";
}

std::string in_words(const Finding& finding) {
  return finding.detail.empty() ? finding.headline : finding.headline + ": " + finding.detail;
}

/// Lines under a row, broken at spaces where there are any.
std::string footnote(std::string_view text, std::string_view indent = "    ") {
  std::string out;
  for (; !text.empty(); indent = "      ") {
    std::string_view line = first_letters(text, kTableColumns - indent.size());
    if (line.size() < text.size()) {
      line = line.substr(0, std::max<size_t>(line.rfind(' '), 1));
    }
    out += fmt::format("{}{}\n", indent, line);
    text.remove_prefix(std::min(text.find_first_not_of(' ', line.size()), text.size()));
  }
  return out;
}

std::string laid_out(const std::vector<TableRow>& rows) {
  std::array<size_t, kCells> widths{};
  for (const TableRow& row : rows) {
    for (size_t i = 0; i < kCells; ++i) {
      // Room for any figure, so that the columns keep still under --watch.
      widths[i] = std::max({widths[i], letters_in(row.cells[i]), size_t{5}});
    }
  }
  std::string out;
  for (const TableRow& row : rows) {
    std::string line;
    for (size_t i = 0; i < kCells; ++i) {
      const std::string gap(widths[i] - letters_in(row.cells[i]), ' ');
      line += (i < kTextCells ? row.cells[i] + gap : gap + row.cells[i]) + " ";
    }
    line += " ";
    std::string why = row.findings.empty() ? row.otherwise : in_words(row.findings[0]);
    std::string notes;
    if (row.findings.size() > 1 ||
        (!row.findings.empty() && letters_in(line + why) > kTableColumns)) {
      why = row.findings[0].headline;
      for (const Finding& finding : row.findings) {
        notes += footnote(in_words(finding));
      }
    }
    line += why;
    out += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
    out += notes;
  }
  return out;
}

class TableMaker {
 public:
  TableMaker(const MessengerSample& now, const MessengerSample& before, const TableOptions& options)
      : now_(now), before_(before), options_(options) {}

  std::string make() const {
    const std::string per = options_.interval ? "/s" : "";
    std::vector<TableRow> rows = {
        {{"PEER", "ADDRESS", "STACK", "MSGS" + per, "IN" + per, "OUT" + per, "SENDQ", "DISPQ",
          "SEND", "RECV", "HANDLER", "RECON"},
         {},
         "WHY"}};
    const MessengerStats& stats = now_.stats;
    TableRow& total = rows.emplace_back(row_of(stats, before_.stats));
    total.cells[0] = "(all)";
    show_queues(total, stats);
    for (size_t i = 0; i < stats.workers.size(); ++i) {
      const std::vector<WorkerStats>& earlier = before_.stats.workers;
      TableRow& row = rows.emplace_back(
          row_of(stats.workers[i], i < earlier.size() ? earlier[i] : WorkerStats()));
      row.cells[0] = fmt::format("(worker {})", i);
      if (const std::optional<Finding> finding = diagnose_worker(now_, i)) {
        row.findings = {*finding};
      }
    }
    std::vector<TableRow> connections = connection_rows();
    const size_t shown = std::min(connections.size(), options_.max_connections);
    const size_t more = connections.size() - shown + now_.omitted_connections;
    connections.resize(shown);
    rows.insert(rows.end(), connections.begin(), connections.end());
    return heading() + stack_metrics() + laid_out(rows) +
           (more == 0 ? "" : fmt::format("and {} more; --connections N shows them\n", more));
  }

 private:
  std::string heading() const {
    const MessengerStats& stats = now_.stats;
    const Counters& counters = stats.counters;
    return fmt::format(
        "{} ({}, {}) at {}\n"
        "connections {}, standby {}, handshakes {}, faults {}, pinned {}; "
        "stalls: throttle {}, send {}, credit {}\n",
        now_.name, stats.network, stats.stack_type, now_.addresses, stats.connections,
        stats.standby_sessions, stats.handshakes, counters.faults,
        brief_bytes(stats.stack.pinned_bytes),
        counters.connection_throttle_stalls + counters.type_throttle_stalls +
            counters.dispatch_throttle_stalls + counters.receive_budget_stalls,
        counters.send_stalls, stats.stack.credit_stalls);
  }

  std::string stack_metrics() const {
    std::string list;
    for (const StackMetric& metric : now_.stats.stack.metrics) {
      list += fmt::format("{}{}={}", list.empty() ? "stack: " : " ", metric.name, metric.value);
    }
    return footnote(list, "");
  }

  /// Those with a finding first, and otherwise in the daemon's order.
  std::vector<TableRow> connection_rows() const {
    std::map<uint64_t, const ConnectionStats*> earlier;
    for (const ConnectionSample& connection : before_.connections) {
      earlier[connection.stats.id] = &connection.stats;
    }
    std::vector<TableRow> troubled;
    std::vector<TableRow> others;
    for (const ConnectionSample& connection : now_.connections) {
      const ConnectionStats& stats = connection.stats;
      const auto found = earlier.find(stats.id);
      // One that was not listed is new, unless the list was cut short: then its past is unknown.
      const bool known = found != earlier.end() || before_.omitted_connections == 0;
      ConnectionStats before = found != earlier.end() ? *found->second : ConnectionStats();
      if (!known) {
        before.counters = stats.counters;
        before.latencies = stats.latencies;
      }
      TableRow row = row_of(stats, before);
      row.cells[0] = clipped(connection.peer, 16);
      row.cells[1] = clipped(connection.address, 47);
      row.cells[2] = clipped(connection.stack, 8);
      show_queues(row, stats);
      row.findings = diagnose(now_, connection, before);
      row.otherwise = messages_in(stats.counters) == messages_in(before.counters) ? "idle" : "ok";
      if (!known) {
        row.otherwise = "?";
        if (options_.interval) {
          row.cells[3] = row.cells[4] = row.cells[5] = "?";
        }
      }
      std::vector<TableRow>& rows = row.findings.empty() ? others : troubled;
      rows.push_back(std::move(row));
    }
    std::ranges::move(others, std::back_inserter(troubled));
    return troubled;
  }

  static uint64_t messages_in(const Counters& counters) {
    return counters.messages_received + counters.messages_sent;
  }

  template <typename Stats>
  static void show_queues(TableRow& row, const Stats& stats) {
    row.cells[6] = brief_bytes(stats.send_queue_bytes);
    row.cells[7] = brief_bytes(stats.dispatch_queue_bytes);
  }

  template <typename Stats>
  TableRow row_of(const Stats& now, const Stats& before) const {
    const auto p99 = [&](Histogram Latencies::* latency) {
      const Histogram& all = now.latencies.*latency;
      const Histogram times = options_.interval ? growth(all, before.latencies.*latency) : all;
      return times.count() == 0 ? "-" : brief(times.quantile(0.99));
    };
    return {{"", "", "", brief(amount(messages_in(now.counters), messages_in(before.counters))),
             brief(amount(now.counters.bytes_received, before.counters.bytes_received), 1024),
             brief(amount(now.counters.bytes_sent, before.counters.bytes_sent), 1024), "", "",
             p99(&Latencies::send), p99(&Latencies::receive), p99(&Latencies::handler),
             brief(static_cast<double>(now.counters.reconnects))}};
  }

  double amount(uint64_t now, uint64_t before) const {
    return options_.interval ? static_cast<double>(growth(now, before)) /
                                   std::chrono::duration<double>(*options_.interval).count()
                             : static_cast<double>(now);
  }

  const MessengerSample& now_;
  const MessengerSample& before_;
  const TableOptions& options_;
};

}  // namespace

std::string stats_table(const MessengerSample& now, const MessengerSample& before,
                        const TableOptions& options) {
  return TableMaker(now, before, options).make();
}

}  // namespace msgr::tool
