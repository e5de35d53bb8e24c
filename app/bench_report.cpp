#include "app/bench_report.hpp"

#include "app/output.hpp"
#include "app/table.hpp"
#include "core/support/overloaded.hpp"

namespace tjit::app {
namespace {

Tree as_number(const std::string& text) {
  const bool is_integer = text.find_first_not_of("+-0123456789") == std::string::npos;
  return is_integer ? Tree(std::strtoll(text.c_str(), nullptr, 10)) : Tree(std::strtod(text.c_str(), nullptr));
}

/// The fields that every format but text has.
Tree::Record figures_of(const Measurement& measurement) {
  const auto& [milliseconds, ratio, ratio_spread, noise] = measurement.timing;
  Tree::Record fields{{"backend", measurement.backend},
                      {"architecture", measurement.architecture},
                      {"median_ms", milliseconds.median},
                      {"spread_ms", milliseconds.spread},
                      {"min_ms", milliseconds.least},
                      {"max_ms", milliseconds.greatest},
                      {"runs", milliseconds.count},
                      {"compile_ms", measurement.compile_milliseconds},
                      {"link_ms", measurement.link_milliseconds},
                      {"transfer_ms", measurement.transfers.milliseconds()},
                      {"kernels", measurement.kernels},
                      {"noisy", noise.has_value()}};
  if (!measurement.baseline.empty()) fields.insert(fields.end(), {{"ratio", ratio}, {"ratio_spread", ratio_spread}});
  return fields;
}

/// Four digits, and never an exponent, which a shell's tools may not read.
std::string decimal(double number) {
  int places = 0;
  for (double scaled = number; scaled > 0 && scaled < 1000; scaled *= 10) ++places;
  return fmt::format("{:.{}f}", number, places);
}

std::string cell_of(const Tree& figure) {
  return std::visit(
      Overloaded{[](const std::string& text) { return text; }, [](double number) { return decimal(number); },
                 [&](const auto&) { return to_json(figure); }},
      figure.content());
}

std::string in_words(const Measurement& measurement) {
  const auto& [milliseconds, ratio, ratio_spread, noise] = measurement.timing;
  std::string text = fmt::format("{}: median {:.4g} ms, min {:.4g} ms, {} runs, {} kernels, compiled in {:.0f} ms",
                                 painted(measurement.title(), Colour::Bold), milliseconds.median, milliseconds.least,
                                 milliseconds.count, measurement.kernels, measurement.compile_milliseconds);
  text += fmt::format("\n  compute {:.4g} ± {:.2g} ms, transfer {:.4g} ms, link {:.4g} ms", milliseconds.median,
                      milliseconds.spread, measurement.transfers.milliseconds(), measurement.link_milliseconds);
  if (!measurement.is_baseline)
    text += fmt::format("; ratio to {} {:.3g} ± {:.2g}", measurement.baseline, ratio, ratio_spread);
  return text;
}

}  // namespace

std::string Measurement::title() const {
  std::string text = fmt::format("{} ({})", backend, architecture);
  for (const auto& [name, value] : settings) text += fmt::format(" {}={}", name, value);
  return text;
}

Tree describe(const Measurement& measurement) {
  const Transfers& transfers = measurement.transfers;
  Tree record = Tree::record(figures_of(measurement));
  if (!measurement.baseline.empty()) record.add("baseline", measurement.baseline);
  record.add("upload_ms", transfers.upload_milliseconds)
      .add("download_ms", transfers.download_milliseconds)
      .add("transfer_bytes", transfers.bytes);
  Tree::List settings;
  for (const auto& [name, value] : measurement.settings)
    settings.push_back(Tree::record({{"name", name}, {"value", as_number(value)}}));
  if (!settings.empty()) record.add("sweep", settings.size() == 1 ? settings.front() : Tree::list(settings));
  return record;
}

std::string spell(const Measurement& measurement, const std::string& format, bool is_first) {
  if (format == "text") return in_words(measurement);
  Cells heading;
  Cells row;
  for (const auto& [name, value] : measurement.settings) {
    heading.push_back(name);
    row.push_back(value);
  }
  for (const auto& [name, figure] : figures_of(measurement)) {
    heading.push_back(name);
    row.push_back(cell_of(figure));
  }
  const bool is_csv = format == "csv";
  const std::string line = is_csv ? csv_row(row) : markdown_row(row);
  return is_first ? fmt::format("{}\n{}", is_csv ? csv_row(heading) : markdown_heading(heading), line) : line;
}

}  // namespace tjit::app
