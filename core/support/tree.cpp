#include "core/support/tree.hpp"

#include <algorithm>
#include <cmath>

#include "core/support/format.hpp"
#include "core/support/overloaded.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

/// `spell` gives the text for a control character, or for a byte that is no part of a character.
std::string quoted(std::string_view text, std::string (*spell)(unsigned char)) {
  std::string result = "\"";
  while (!text.empty()) {
    const int length = utf8_length(text);
    const auto byte = static_cast<unsigned char>(text[0]);
    if (byte == '"' || byte == '\\') result += '\\';
    result += length == 0 || byte < ' ' || byte == 0x7f ? spell(byte) : std::string(text.substr(0, length));
    text.remove_prefix(std::max(length, 1));
  }
  return result + '"';
}

std::string json_string(std::string_view text) {
  return quoted(text, [](unsigned char byte) { return fmt::format("\\u{:04x}", byte < 0x80 ? byte : 0xfffd); });
}

std::string sexp_string(std::string_view text) {
  return quoted(text, [](unsigned char byte) { return fmt::format("\\\\x{:02x}", byte); });
}

/// An s-expression before it is broken into lines: an atom, or a list if `atom` is empty.
struct Form {
  std::string atom;
  std::vector<Form> items;
  size_t width = 0;

  static Form of(std::string text) {
    const size_t width = text.size();
    return {std::move(text), {}, width};
  }
  void append(Form item) {
    width += item.width + 1;
    items.push_back(std::move(item));
  }
};

Form headed_form(std::string_view head, const Tree& tree);

Form form_of(const Tree& tree) {
  return std::visit(Overloaded{[](std::monostate) { return Form::of("nil"); },
                               [](bool value) { return Form::of(value ? "true" : "false"); },
                               [](int64_t value) { return Form::of(std::to_string(value)); },
                               [](double value) { return Form::of(fmt::format("{}", value)); },
                               [](const std::string& text) { return Form::of(sexp_string(text)); },
                               [&](const auto&) { return headed_form("", tree); }},
                    tree.content());
}

/// A list's items or a record's fields follow the head, with no brackets of their own.
Form headed_form(std::string_view head, const Tree& tree) {
  Form form{.width = 1};
  if (!head.empty()) form.append(Form::of(std::string(head)));
  if (const auto* list = std::get_if<Tree::List>(&tree.content())) {
    for (const Tree& item : *list) form.append(form_of(item));
  } else if (const auto* record = std::get_if<Tree::Record>(&tree.content())) {
    for (const auto& [key, value] : *record) form.append(headed_form(key, value));
  } else {
    form.append(form_of(tree));
  }
  return form;
}

void print(const Form& form, size_t indent, size_t width, std::string& text) {
  if (!form.atom.empty()) {
    text += form.atom;
    return;
  }
  const bool fits = indent + form.width <= width;
  const size_t inner = indent + (form.items.empty() || form.items[0].atom.empty() ? 1 : 2);
  text += '(';
  for (size_t i = 0; i < form.items.size(); ++i) {
    const Form& item = form.items[i];
    if (i > 0) {
      const size_t column = fits ? 0 : text.size() - (text.rfind('\n') + 1);
      const bool stays = fits || (!item.atom.empty() && (i == 1 || column + item.width < width));
      text += stays ? " " : '\n' + std::string(inner, ' ');
    }
    print(item, inner, fits ? std::string::npos : width, text);
  }
  text += ')';
}

}  // namespace

Tree Tree::list(List items) {
  Tree tree;
  tree.content_ = std::move(items);
  return tree;
}

Tree Tree::record(Record fields) {
  Tree tree;
  tree.content_ = std::move(fields);
  return tree;
}

Tree& Tree::push(Tree item) {
  std::get<List>(content_).push_back(std::move(item));
  return *this;
}

Tree& Tree::add(std::string key, Tree value) {
  std::get<Record>(content_).emplace_back(std::move(key), std::move(value));
  return *this;
}

std::string to_json(const Tree& tree) {
  const auto joined = [](const auto& items, auto print_item) {
    std::string text;
    for (const auto& item : items) text += (text.empty() ? "" : ", ") + print_item(item);
    return text;
  };
  const auto print_field = [](const Tree::Field& field) {
    return json_string(field.first) + ": " + to_json(field.second);
  };
  return std::visit(Overloaded{[](std::monostate) { return std::string("null"); },
                               [](double value) { return std::isfinite(value) ? fmt::format("{}", value) : "null"; },
                               [](const std::string& text) { return json_string(text); },
                               [&](const Tree::List& list) { return '[' + joined(list, to_json) + ']'; },
                               [&](const Tree::Record& record) { return '{' + joined(record, print_field) + '}'; },
                               [](auto value) { return fmt::format("{}", value); }},
                    tree.content());
}

std::string to_sexp(std::string_view head, const Tree& tree, size_t width) {
  std::string text;
  print(headed_form(head, tree), 0, width, text);
  return text;
}

}  // namespace tjit
