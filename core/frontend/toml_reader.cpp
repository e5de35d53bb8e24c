#include "core/frontend/toml_reader.hpp"

#define TOML_HEADER_ONLY 1
#define TOML_ENABLE_FORMATTERS 0
// Some malformed files trip an assertion on their way to a proper error.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include <algorithm>

#include "core/frontend/parser.hpp"
#include "core/frontend/toml_text.hpp"
#include "core/support/file.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

constexpr std::array<std::pair<std::string_view, Definition::Kind>, 7> kTables{
    {{"params", Definition::Kind::Param},
     {"inputs", Definition::Kind::Input},
     {"weights", Definition::Kind::Weight},
     {"state", Definition::Kind::State},
     {"functions", Definition::Kind::Function},
     {"nodes", Definition::Kind::Node},
     {"outputs", Definition::Kind::Output}}};

/// A key and its value.
struct Entry {
  std::string name;
  Span span;
  const toml::node* node;

  Mention key() const { return {name, span}; }
};

class Reader {
 public:
  explicit Reader(Document& document) : document_(document), source_(document.source) {}

  void read() {
    const toml::table root = parse();
    std::vector<std::string> tables{"routines"};
    for (const auto& [name, kind] : kTables) tables.emplace_back(name);
    std::vector<std::pair<Entry, Definition::Kind>> entries;
    for (const Entry& table : entries_of(root)) {
      if (std::ranges::find(tables, table.name) == tables.end()) {
        if (!table.node->is_table())
          fail_at(source_, table.span, "'{}' is outside any table; put it under [params], [nodes] or another",
                  table.name);
        fail_at(source_, table.span, "unknown table '{}'{}", table.name, suggestion_or_choices(table.name, tables));
      }
      const auto* row = std::ranges::find(kTables, table.name, &std::pair<std::string_view, Definition::Kind>::first);
      for (Entry& entry : entries_of(table)) {
        if (row == kTables.end()) {
          document_.routines.push_back(routine(entry));
        } else {
          entries.emplace_back(std::move(entry), row->second);
        }
      }
    }
    std::ranges::sort(entries, {}, [](const auto& entry) { return entry.first.span.begin; });
    document_.definitions.reserve(entries.size());
    for (const auto& [entry, kind] : entries) document_.definitions.push_back(definition(entry, kind));
  }

 private:
  toml::table parse() const {
    try {
      return toml::parse(source_.text());
    } catch (const toml::parse_error& error) {
      std::string_view reason = error.description();
      if (reason.starts_with("Error while parsing")) reason.remove_prefix(reason.find(": ") + 2);
      const uint32_t at = span_of(error.source()).begin;
      fail_at(source_, {at, at}, "this is not valid TOML: {}{}", reason, advice_for(reason, source_.text(), at));
    }
  }

  Span span_of(const toml::source_region& region) const {
    const auto offset = [&](toml::source_position at) {
      return source_.offset_of({static_cast<int>(at.line), static_cast<int>(at.column)});
    };
    return {offset(region.begin), std::max(offset(region.begin), offset(region.end))};
  }

  [[noreturn]] void wrong_form(const Entry& entry, std::string_view wanted) const {
    fail_at(source_, span_of(entry.node->source()), "'{}' must be {}", entry.name, wanted);
  }

  /// In the file's order, which toml++ does not keep.
  std::vector<Entry> entries_of(const toml::table& table) const {
    std::vector<Entry> entries;
    for (const auto& [key, node] : table) entries.push_back({std::string(key.str()), span_of(key.source()), &node});
    std::ranges::sort(entries, {}, [](const Entry& entry) { return entry.span.begin; });
    return entries;
  }

  std::vector<Entry> entries_of(const Entry& entry) const {
    if (!entry.node->is_table()) wrong_form(entry, "a table");
    return entries_of(*entry.node->as_table());
  }

  std::vector<Entry> fields_of(const Entry& entry, const std::vector<std::string>& keys) const {
    std::vector<Entry> fields = entries_of(entry);
    for (const Entry& field : fields) {
      if (std::ranges::find(keys, field.name) != keys.end()) continue;
      if (field.name == "next")
        fail_at(source_, field.span, "only a state has a 'next'; move '{}' under [state]", entry.name);
      fail_at(source_, field.span, "unknown key '{}' in '{}'{}", field.name, entry.name,
              suggestion_or_choices(field.name, keys));
    }
    return fields;
  }

  const std::string& text(const Entry& entry) const {
    if (!entry.node->is_string()) wrong_form(entry, "a string");
    return entry.node->as_string()->get();
  }

  Snippet snippet(const Entry& entry) const {
    return snippet_at(source_, span_of(entry.node->source()).begin, text(entry));
  }

  /// One string, or a list of them.
  std::vector<Mention> mentions(const Entry& entry) const {
    std::vector<Mention> result;
    const auto add = [&](const toml::node& node) {
      if (!node.is_string()) wrong_form(entry, "a string or a list of strings");
      result.push_back({node.as_string()->get(), span_of(node.source())});
    };
    if (const toml::array* list = entry.node->as_array()) {
      for (const toml::node& item : *list) add(item);
    } else {
      add(*entry.node);
    }
    return result;
  }

  /// A number, or nested lists of them.
  std::optional<Value> literal(const toml::node& node) const {
    if (node.is_boolean()) return Value(node.as_boolean()->get());
    if (node.is_integer()) return Value(node.as_integer()->get());
    if (node.is_floating_point()) return Value(node.as_floating_point()->get());
    if (!node.is_array()) return std::nullopt;
    std::vector<Value> items;
    for (const toml::node& item : *node.as_array()) {
      std::optional<Value> value = literal(item);
      if (!value) return std::nullopt;
      items.push_back(std::move(*value));
    }
    return Value::list(std::move(items));
  }

  Expression expression(const Entry& entry) const {
    if (entry.node->is_string()) return parse_expression(snippet(entry));
    const std::optional<Value> value = literal(*entry.node);
    if (!value) wrong_form(entry, "an expression in quotes, or a number");
    const Span span = span_of(entry.node->source());
    return {{Term{.span = span, .literal = *value}}, span};
  }

  Binding binding(const Entry& entry) const {
    Expression value = expression(entry);
    return {entry.key(), std::move(value)};
  }

  void check_name(const Entry& entry) const {
    if (is_reserved(entry.name)) fail_at(source_, entry.span, "'{}' is a keyword, so it cannot be a name", entry.name);
    if (is_identifier(entry.name)) return;
    fail_at(source_, entry.span,
            "'{}' is not a valid name: use letters, digits and _, with no digit first, and give files "
            "any other spelling as an alias",
            entry.name);
  }

  std::string alias(const Entry& entry) const {
    if (text(entry).empty()) wrong_form(entry, "a name that is not empty");
    return text(entry);
  }

  Definition definition(const Entry& entry, Definition::Kind kind) const {
    if (kind == Definition::Kind::Function) return function(entry);
    check_name(entry);
    Definition result{entry.key(), kind};
    if (result.is_variable()) {
      read_variable(entry, result);
    } else if (kind == Definition::Kind::Output && entry.node->is_table()) {
      read_output(entry, result);
    } else if (kind == Definition::Kind::Param && !entry.node->is_number() && !entry.node->is_boolean()) {
      wrong_form(entry, "a number without quotes; an expression goes under [nodes]");
    } else {
      result.value = expression(entry);
    }
    return result;
  }

  void read_variable(const Entry& entry, Definition& variable) const {
    if (entry.node->is_string()) {
      variable.type = parse_type(snippet(entry));
      return;
    }
    if (!entry.node->is_table())
      wrong_form(entry, R"(a type such as "f32[2, 3]", or a table such as { init = "1.5" })");
    std::vector<std::string> keys{"type", "file", "key", "init", "alias"};
    if (variable.kind == Definition::Kind::State) keys.emplace_back("next");
    for (const Entry& field : fields_of(entry, keys)) {
      if (field.name == "type") variable.type = parse_type(snippet(field));
      if (field.name == "key") variable.key = text(field);
      if (field.name == "init") variable.value = expression(field);
      if (field.name == "alias") variable.alias = alias(field);
      if (field.name == "next") variable.next = expression(field);
      if (field.name == "file") {
        variable.has_file_list = field.node->is_array();
        for (const Mention& file : mentions(field))
          variable.files.push_back(join_path(folder_of(source_.path()), file.name));
        if (variable.files.empty()) wrong_form(field, "at least one file");
      }
    }
  }

  void read_output(const Entry& entry, Definition& output) const {
    for (const Entry& field : fields_of(entry, {"value", "alias"})) {
      if (field.name == "value") output.value = expression(field);
      if (field.name == "alias") output.alias = alias(field);
    }
    if (!output.value) fail_at(source_, entry.span, "the output '{}' has no 'value'", entry.name);
  }

  Definition function(const Entry& entry) const {
    Definition result = parse_signature(snippet_at(source_, entry.span.begin, entry.name));
    if (!entry.node->is_table()) {
      result.value = expression(entry);
      return result;
    }
    for (const Entry& local : entries_of(entry)) {
      check_name(local);
      if (local.name == "return") {
        result.value = expression(local);
      } else {
        result.locals.push_back(binding(local));
      }
    }
    if (!result.value) fail_at(source_, result.span, "the function '{}' has no 'return'", result.name);
    return result;
  }

  RoutineDefinition routine(const Entry& entry) const {
    check_name(entry);
    RoutineDefinition result{entry.key()};
    for (const Entry& field : fields_of(entry, {"outputs", "updates", "next", "steps", "until"})) {
      if (field.name == "outputs") result.outputs = mentions(field);
      if (field.name == "updates") result.updates = mentions(field);
      if (field.name == "steps") result.steps = expression(field);
      if (field.name == "until") result.until = expression(field);
      if (field.name == "next") {
        for (const Entry& update : entries_of(field)) result.next.push_back(binding(update));
      }
    }
    return result;
  }

  Document& document_;
  const SourceFile& source_;
};

}  // namespace

Document read_toml(const std::string& path) { return parse_toml(read_source(path)); }

Document parse_toml(SourceFile source) {
  Document document{std::move(source)};
  Reader(document).read();
  return document;
}

}  // namespace tjit
