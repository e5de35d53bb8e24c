#include "app/trace.hpp"

#include <algorithm>
#include <cmath>

#include "app/output.hpp"
#include "core/runtime/cluster.hpp"

namespace tjit::app {
namespace {

/// In nanoseconds, which is what Perfetto keeps.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;
};

double microseconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }

/// Perfetto drops a span that starts within the one before it, as a GPU's coarse clock can make it seem to. One that
/// starts earlier still is an all_reduce around its copies.
Interval following(Interval previous, double start, double milliseconds) {
  int64_t begin = std::max<int64_t>(0, std::llround(start * 1e6));
  if (begin > previous.begin) begin = std::max(begin, previous.end);
  return {begin, std::max<int64_t>(begin + std::llround(milliseconds * 1e6), previous.end)};
}

Tree naming(const char* what, int group, int track, const std::string& name) {
  return Tree::record(
      {{"name", what}, {"ph", "M"}, {"pid", group}, {"tid", track}, {"args", Tree::record({{"name", name}})}});
}

Tree begin_event(const Profile::Activity& activity) {
  constexpr size_t kNameWidth = 40;
  const LaunchFacts& facts = activity.facts;
  if (activity.kind == Profile::Activity::Kind::Transfer) {
    return Tree::record({{"name", facts.kernel},
                         {"cat", "copy"},
                         {"args", Tree::record({{"bytes", static_cast<int64_t>(facts.bytes)}})}});
  }
  return Tree::record(
      {{"name", facts.kernel + " " + facts.brief_nodes(kNameWidth)}, {"cat", "kernel"}, {"args", facts.describe()}});
}

}  // namespace

void Trace::add_event(const Tree& event) { events_ += (events_.empty() ? "\n" : ",\n") + to_json(event); }

void Trace::add(const std::string& title, const Profile& profile) {
  if (path_.empty() || profile.spans().empty()) return;
  const int group = ++groups_;
  add_event(naming("process_name", group, 1, title));
  for (int stream = 0; stream < std::ssize(profile.streams()); ++stream)
    add_event(naming("thread_name", group, stream + 1, profile.streams()[stream]));

  if (!epoch_) epoch_ = std::ranges::min(profile.spans(), {}, &Profile::Span::start).start;
  std::vector<Interval> latest(profile.streams().size());
  for (const auto& [activity, stream, start, milliseconds] : profile.spans()) {
    const auto [begin, end] = latest[stream] = following(latest[stream], start - *epoch_, milliseconds);
    Tree event = begin_event(profile.activities()[activity]);
    event.add("ph", "X").add("pid", group).add("tid", stream + 1);
    add_event(event.add("ts", microseconds(begin)).add("dur", microseconds(end - begin)));
  }
  if (profile.spans().size() >= Timeline::kMostSpans)
    note(fmt::format("after its first {} spans, the trace has only a sample of the steps", Timeline::kMostSpans));
}

void Trace::write() const {
  if (path_.empty() || cluster::rank() != 0) return;
  write_line_to(path_, R"({"displayTimeUnit": "ns", "traceEvents": [)" + events_ + "\n]}");
}

}  // namespace tjit::app
