#include "app/trace.hpp"

#include <algorithm>
#include <cmath>

#include "app/output.hpp"
#include "core/runtime/cluster.hpp"

namespace tjit::app {
namespace {

/// To the nanosecond, which is what Perfetto keeps.
double microseconds(double milliseconds) { return std::floor(milliseconds * 1e6) / 1e3; }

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
  // Perfetto takes a track that has its group's number for the main one, and track 0 for an idle one.
  const auto track_of = [&](int stream) { return group * 100'000 + stream; };
  add_event(naming("process_name", group, track_of(0), title));
  for (int stream = 0; stream < std::ssize(profile.streams()); ++stream)
    add_event(naming("thread_name", group, track_of(stream), profile.streams()[stream]));

  if (!epoch_) epoch_ = std::ranges::min(profile.spans(), {}, &Profile::Span::start).start;
  for (const auto& [activity, stream, start, milliseconds] : profile.spans()) {
    Tree event = begin_event(profile.activities()[activity]);
    event.add("ph", "X").add("pid", group).add("tid", track_of(stream));
    add_event(event.add("ts", microseconds(std::max(0.0, start - *epoch_))).add("dur", microseconds(milliseconds)));
  }
  if (profile.spans().size() >= Timeline::kMostSpans)
    note(fmt::format("after its first {} spans, the trace has only a sample of the steps", Timeline::kMostSpans));
}

void Trace::write() const {
  if (path_.empty() || cluster::rank() != 0) return;
  write_line_to(path_, R"({"displayTimeUnit": "ns", "traceEvents": [)" + events_ + "\n]}");
}

}  // namespace tjit::app
