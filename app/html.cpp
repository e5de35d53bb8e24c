#include "app/html.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/support/format.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace html {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --ink: #1d2733; --faint: #5d6b7a; --rule: #d5dce4; --box: #f3f6fa; --page: #fff; --mark: #2f6fbd }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e3e8ee; --faint: #9aa8b7; --rule: #38434f; --box: #1e2630; --page: #12171d; --mark: #6ea8f0 }
}
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--page); max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.4em; overflow-wrap: anywhere } h2 { margin-top: 1.8em; font-size: 1.2em } h3 { font-size: 1em }
a { color: var(--mark) } nav a { margin-right: 1.2em } p, .faint { color: var(--faint) }
pre, code { font: 12px/1.5 ui-monospace, monospace } pre { overflow-x: auto }
svg { width: 100% } svg text { fill: var(--faint); font-size: 12px } svg .axis { fill: var(--ink); font-size: 13px }
.grid { stroke: var(--rule) } .roof { fill: none; stroke: var(--ink); stroke-width: 2 }
circle { fill: var(--mark); fill-opacity: .4; stroke: var(--mark) } rect { stroke: var(--page); stroke-width: .5 }
circle:hover, rect:hover { stroke: var(--ink); stroke-width: 2 }
.c0 { fill: #4e86c6 } .c1 { fill: #e39a45 } .c2 { fill: #5aa879 } .c3 { fill: #b576b8 } .c4 { fill: #d4706a }
.graph { display: grid; grid-template-columns: auto minmax(0, 1fr) }
.edge { grid-column: 1; justify-self: end; position: relative; margin: 14px 0 -14px; border: 1.5px solid var(--mark); border-right: 0; border-radius: 7px 0 0 7px }
.edge::after { content: ""; position: absolute; right: -4px; bottom: -5px; border: 4px solid transparent; border-left: 7px solid var(--mark) }
.edge:hover { border-color: var(--ink) }
.launch, .stores { grid-column: 2; background: var(--box); border: 1px solid var(--rule); padding: 4px 10px; font-size: 13px; overflow-wrap: anywhere }
.launch { border-radius: 7px 7px 0 0 } .launch:target { border-color: var(--mark); outline: 2px solid var(--mark) }
.stores { border-top: 0; border-radius: 0 0 7px 7px; margin-bottom: 14px }
.launch code { display: inline-block; background: var(--page); border: 1px solid var(--rule); border-radius: 4px; padding: 0 5px; margin: 2px 3px 2px 0 }
.time { float: right }
</style>
)";

class Page {
 public:
  Page(const Explanation& explanation, const std::optional<Measurements>& measurements)
      : explanation_(explanation), measurements_(measurements) {
    if (!measurements) return;
    for (TimedWork& work : measurements->profile.launches()) {
      const auto routine = std::ranges::find(explanation.plan.routines, work.facts.procedure, &plan::Procedure::name);
      const size_t procedure = 1 + (routine - explanation.plan.routines.begin());
      const std::string anchor = anchor_of(procedure, work.facts.launch);
      const auto [share, by] = work.bound(measurements->limits);
      times_[anchor] = fmt::format("{:.4g} ms, {:.0f}% of the limit, bound by {}", work.milliseconds, 100 * share, by);
      timed_.push_back({procedure, std::move(work)});
    }
  }

  std::string roofline() const {
    if (!measurements_) return "<p>No device here could run this plan, so nothing was measured.</p>\n";
    return "<p>A circle is a launch, and its area grows with its time. One that only moves data is left out. One above "
           "the slope has its data in a cache.</p>\n" +
           roofline_chart(timed_, measurements_->limits) +
           fmt::format("<pre>{}</pre>\n", escaped(measurements_->profile.table(measurements_->limits)));
  }

  std::string memory() const {
    using Role = plan::Buffer::Role;
    std::map<Role, int64_t> bytes;
    for (const plan::Buffer& buffer : explanation_.plan.buffers) bytes[buffer.role] += buffer.type.bytes();
    std::string text = fmt::format(
        "<p>Held throughout: {} of inputs, {} of weights, {} made from weights, {} of state and {} of outputs. "
        "Temporaries share a pool, each from the launch that fills it to the last that reads it.</p>\n",
        size_in_words(bytes[Role::Input]), size_in_words(bytes[Role::Weight]), size_in_words(bytes[Role::Derived]),
        size_in_words(bytes[Role::State] + bytes[Role::Spare]), size_in_words(bytes[Role::Output]));
    for (const size_t number : shown_procedures()) {
      const int64_t pool = explanation_.planned(number).pool_bytes;
      text += fmt::format("<h3>In {}: {}</h3>\n", escaped(explanation_.procedures[number].title),
                          pool == 0 ? "no temporaries" : size_in_words(pool));
      if (pool > 0) text += memory_chart(explanation_, number);
    }
    return text;
  }

  std::string graph() const {
    std::string text =
        "<p>A box is a launch, with the nodes that it computes. An arrow is a value that goes through memory.</p>\n";
    for (const size_t number : shown_procedures()) {
      const Explanation::Procedure& procedure = explanation_.procedures[number];
      text += fmt::format("<h3>In {}: {}</h3>\n<div class=\"graph\">\n", escaped(procedure.title),
                          counted(std::ssize(procedure.launches), "launch", "launches"));
      for (const Explanation::Launch& launch : procedure.launches) text += box(number, launch);
      text += arrows(procedure) + "</div>\n";
    }
    return text;
  }

 private:
  /// The routines, and last the set-up, if it does anything.
  std::vector<size_t> shown_procedures() const {
    std::vector<size_t> numbers;
    for (size_t number = 1; number < explanation_.procedures.size(); ++number) numbers.push_back(number);
    if (!explanation_.procedures[0].launches.empty()) numbers.push_back(0);
    return numbers;
  }

  /// A launch takes two rows of the grid: arrows arrive at the first, and leave from the second.
  static int row_of(int launch) { return 2 * launch + 1; }

  std::string box(size_t number, const Explanation::Launch& launch) const {
    const Explanation::Procedure& procedure = explanation_.procedures[number];
    const LaunchFacts& facts = launch.facts;
    const std::string anchor = anchor_of(number, facts.launch);
    std::string text = fmt::format(
        R"(<div class="launch" id="{}" style="grid-row: {}"><span class="time">{}</span><b>{}</b> <span class="faint">launch {}, {}</span><br>)",
        anchor, row_of(facts.launch), times_.contains(anchor) ? times_.at(anchor) : "", facts.kernel, facts.launch,
        facts.workload());
    for (const LaunchFacts::Node& node : facts.nodes) text += fmt::format("<code>{}</code>", escaped(node.label));
    const std::vector<std::string> read = explanation_.names_read(launch, procedure);
    if (!read.empty())
      text += fmt::format(R"(<div class="faint">reads {}</div>)", escaped(fmt::to_string(fmt::join(read, ", "))));
    text += fmt::format("</div>\n<div class=\"stores\" style=\"grid-row: {}\">", row_of(facts.launch) + 1);
    for (const int stored : launch.stores) {
      const Explanation::Value& value = procedure.values[stored];
      text += fmt::format(R"(<div>stores <b>{}</b>, {}: <span class="faint">{}</span></div>)", escaped(value.name),
                          to_string(value.type), escaped(value.reason));
    }
    return text + "</div>\n";
  }

  /// Each value has a lane beside the boxes, from its first writer to its last reader. Short ones get the inner lanes.
  static std::string arrows(const Explanation::Procedure& procedure) {
    constexpr size_t kMostLanes = 24;
    constexpr size_t kLaneWidth = 11;
    std::vector<const Explanation::Value*> values;
    for (const Explanation::Value& value : procedure.values) {
      if (!value.readers.empty()) values.push_back(&value);
    }
    std::ranges::stable_sort(values, {}, [](const auto* value) { return value->readers.back() - value->writers[0]; });
    std::vector<std::vector<bool>> taken(kMostLanes, std::vector<bool>(procedure.launches.size()));
    std::string text;
    for (const Explanation::Value* value : values) {
      const int first = value->writers[0];
      const int last = value->readers.back();
      const auto is_free = [&](const std::vector<bool>& lane) {
        return std::find(lane.begin() + first, lane.begin() + last, true) == lane.begin() + last;
      };
      const auto lane = std::find_if(taken.begin(), taken.end() - 1, is_free);
      std::fill(lane->begin() + first, lane->begin() + last, true);
      const auto arrow = [&](int from, int to) {
        text +=
            fmt::format("<div class=\"edge\" style=\"grid-row: {} / {}; width: {}px\" title=\"{}\"></div>\n",
                        row_of(from) + 1, row_of(to), kLaneWidth * (lane - taken.begin() + 2), escaped(value->name));
      };
      for (const int reader : value->readers) arrow(first, reader);
      for (const int writer : std::span(value->writers).subspan(1)) {
        if (writer < last) arrow(writer, last);
      }
    }
    return text;
  }

  const Explanation& explanation_;
  const std::optional<Measurements>& measurements_;
  std::vector<PlottedLaunch> timed_;
  std::map<std::string, std::string> times_;  ///< By anchor.
};

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const bool is_special = letter == '<' || letter == '>' || letter == '&' || letter == '"' || letter == '\'';
    result += is_special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

std::string anchor_of(size_t procedure, int launch) { return fmt::format("launch-{}-{}", procedure, launch); }

}  // namespace html

std::string as_html(const Explanation& explanation, const std::string& title,
                    const std::optional<Measurements>& measurements) {
  const html::Page page(explanation, measurements);
  return fmt::format(R"({0}<title>{1}</title>
<h1>{1}</h1>
<nav><a href="#roofline">Roofline</a><a href="#memory">Memory plan</a><a href="#graph">Graph, by kernel</a></nav>
<h2 id="roofline">Roofline</h2>
{2}<h2 id="memory">Memory plan</h2>
{3}<h2 id="graph">Graph, by kernel</h2>
{4}</html>)",
                     html::kHead, html::escaped(title), page.roofline(), page.memory(), page.graph());
}

}  // namespace tjit::app
