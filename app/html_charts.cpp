#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "app/html.hpp"
#include "core/support/math.hpp"
#include "core/support/text.hpp"

namespace tjit::app::html {
namespace {

constexpr double kWidth = 1040;
constexpr double kHeight = 360;
constexpr double kLeft = 90;
constexpr double kRight = kWidth - 24;
constexpr double kTop = 16;
constexpr double kBottom = kHeight - 48;

/// An SVG with two linear axes. A logarithmic chart gives it logarithms.
class Chart {
 public:
  struct Axis {
    double low = 0;
    double high = 1;
    std::string_view title;
  };

  Chart(Axis across, Axis up) : across_(across), up_(up) {
    add(R"(<text class="axis" x="{}" y="{}" text-anchor="middle">{}</text>)", (kLeft + kRight) / 2, kHeight - 8,
        across.title);
    add(R"~(<text class="axis" transform="translate(14 {}) rotate(-90)" text-anchor="middle">{}</text>)~",
        (kTop + kBottom) / 2, up.title);
  }

  double x(double value) const {
    return std::lerp(kLeft, kRight, (value - across_.low) / (across_.high - across_.low));
  }
  double y(double value) const { return std::lerp(kBottom, kTop, (value - up_.low) / (up_.high - up_.low)); }

  template <class... Values>
  void add(fmt::format_string<Values...> form, Values&&... values) {
    svg_ += fmt::format(form, std::forward<Values>(values)...) + '\n';
  }
  void tick_across(double value, const std::string& label) {
    add(R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4}</text>)",
        x(value), kTop, kBottom, kBottom + 18, label);
  }
  void tick_up(double value, const std::string& label) {
    add(R"(<path class="grid" d="M{1} {0:.1f}H{2}"/><text x="{3}" y="{0:.1f}" dy="4" text-anchor="end">{4}</text>)",
        y(value), kLeft, kRight, kLeft - 8, label);
  }

  std::string finish() const { return fmt::format("<svg viewBox=\"0 0 {} {}\">\n{}</svg>\n", kWidth, kHeight, svg_); }

 private:
  Axis across_;
  Axis up_;
  std::string svg_;
};

/// Whole powers of ten around the values, as logarithms.
Chart::Axis decades_around(const std::vector<double>& values, std::string_view title) {
  constexpr double kMargin = 0.15;
  const auto [least, most] = std::ranges::minmax(values);
  return {std::floor(std::log10(least) - kMargin), std::ceil(std::log10(most) + kMargin), title};
}

void draw_roof(Chart& chart, const Chart::Axis& across, const Chart::Axis& up, double bandwidth, double peak,
               const char* dtype) {
  const double slope = std::log10(bandwidth);
  const double level = std::log10(peak);
  const double start = std::max(across.low, up.low - slope);
  chart.add(R"(<path class="roof" d="M{:.1f} {:.1f}L{:.1f} {:.1f}H{}"/>)", chart.x(start), chart.y(start + slope),
            chart.x(level - slope), chart.y(level), kRight);
  chart.add(R"(<text x="{}" y="{:.1f}" text-anchor="end">{:.0f} GFLOP/s in {}</text>)", kRight - 4, chart.y(level) - 6,
            peak, dtype);
}

}  // namespace

std::string memory_chart(const Explanation& explanation, size_t procedure) {
  constexpr int64_t kTicksAcross = 12;
  constexpr int64_t kTicksUp = 4;
  constexpr size_t kColours = 5;
  const int64_t launches = std::ssize(explanation.procedures[procedure].launches);
  const int64_t pool = explanation.planned(procedure).pool_bytes;
  Chart chart({-0.5, static_cast<double>(launches) - 0.5, "launch"},
              {0, static_cast<double>(pool), "offset in the pool"});
  for (int64_t launch = 0; launch < launches; launch += ceil_div(launches, kTicksAcross))
    chart.tick_across(static_cast<double>(launch), std::to_string(launch));
  for (int64_t tick = 0; tick <= kTicksUp; ++tick) {
    const int64_t offset = pool * tick / kTicksUp;
    chart.tick_up(static_cast<double>(offset), size_in_words(offset));
  }
  size_t drawn = 0;
  for (const Explanation::Value& value : explanation.procedures[procedure].values) {
    const plan::Buffer& buffer = explanation.plan.buffers[value.buffer];
    if (buffer.role != plan::Buffer::Role::Temporary) continue;
    const int first = value.writers.front();
    const int last = std::max(value.writers.back(), value.readers.empty() ? 0 : value.readers.back());
    const double top = chart.y(static_cast<double>(buffer.offset + buffer.type.bytes()));
    chart.add(R"(<a href="#{}"><rect class="c{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{})"
              "\n{}, {}\nlaunches {} to {}</title></rect></a>",
              anchor_of(procedure, first), drawn++ % kColours, chart.x(first - 0.5), top,
              chart.x(last + 1) - chart.x(first), std::max(1.0, chart.y(static_cast<double>(buffer.offset)) - top),
              escaped(value.name), to_string(value.type), size_in_words(buffer.type.bytes()), first, last);
  }
  return chart.finish();
}

std::string roofline_chart(const std::vector<PlottedLaunch>& launches, const DeviceLimits& limits) {
  const double bandwidth = limits.gigabytes_per_second;
  const bool has_halves =
      std::ranges::any_of(launches, [](const PlottedLaunch& each) { return is_half(each.work.facts.precision); });
  const double highest = has_halves ? limits.bf16_gigaflops : limits.f32_gigaflops;
  std::vector<double> intensities{highest / bandwidth, limits.f32_gigaflops / bandwidth / 4};
  std::vector<double> rates{highest, limits.f32_gigaflops / 4};
  std::vector<const PlottedLaunch*> plotted;
  double longest = 0;
  for (const PlottedLaunch& launch : launches) {
    if (launch.work.gigaflops() <= 0) continue;
    plotted.push_back(&launch);
    intensities.push_back(launch.work.facts.intensity());
    rates.push_back(launch.work.gigaflops());
    longest = std::max(longest, launch.work.milliseconds);
  }
  const Chart::Axis across = decades_around(intensities, "operations for each byte");
  const Chart::Axis up = decades_around(rates, "GFLOP/s");
  Chart chart(across, up);
  for (int power = static_cast<int>(across.low); power <= across.high; ++power)
    chart.tick_across(power, fmt::format("{:g}", std::pow(10, power)));
  for (int power = static_cast<int>(up.low); power <= up.high; ++power)
    chart.tick_up(power, fmt::format("{:g}", std::pow(10, power)));
  draw_roof(chart, across, up, bandwidth, limits.f32_gigaflops, "f32");
  if (highest > limits.f32_gigaflops) draw_roof(chart, across, up, bandwidth, highest, "bf16");
  const double on_slope = std::log10(limits.f32_gigaflops / 3);
  chart.add(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="end">{:.1f} GB/s</text>)",
            chart.x(on_slope - std::log10(bandwidth)) - 10, chart.y(on_slope) - 6, bandwidth);

  // The largest go first, so that none hides a smaller one.
  std::ranges::sort(plotted, std::greater(), [](const PlottedLaunch* launch) { return launch->work.milliseconds; });
  for (const PlottedLaunch* launch : plotted) {
    const TimedWork& work = launch->work;
    chart.add(R"(<a href="#{}"><circle cx="{:.1f}" cy="{:.1f}" r="{:.1f}"><title>{}, launch {}: {:.4g} ms)"
              "\n{}</title></circle></a>",
              anchor_of(launch->procedure, work.facts.launch), chart.x(std::log10(work.facts.intensity())),
              chart.y(std::log10(work.gigaflops())), 3 + 9 * std::sqrt(work.milliseconds / longest), work.facts.kernel,
              work.facts.launch, work.milliseconds, escaped(work.facts.brief_nodes()));
  }
  return chart.finish();
}

}  // namespace tjit::app::html
