#include "core/onnx/script.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/frontend/lexer.hpp"
#include "core/library/library.hpp"

namespace tjit::onnx {
namespace {

constexpr size_t kLongestName = 120;
constexpr std::string_view kFunctionHeader = "[functions.\"";

struct Helper {
  std::string_view signature;
  std::string_view text;  ///< With its comment.
};

const std::map<std::string_view, Helper>& helpers() {
  static const std::map<std::string_view, Helper> kHelpers = [] {
    std::map<std::string_view, Helper> found;
    const std::string_view all = helper_text();
    for (size_t start = 0, end = 0; (end = all.find("\n\n", start)) != std::string_view::npos; start = end + 2) {
      const std::string_view text = all.substr(start, end + 1 - start);
      const size_t header = text.find(kFunctionHeader);
      if (header == std::string_view::npos) continue;
      const std::string_view rest = text.substr(header + kFunctionHeader.size());
      found[rest.substr(0, rest.find('('))] = {rest.substr(0, rest.find('"')), text};
    }
    return found;
  }();
  return kHelpers;
}

/// Every name that the text uses is among its words. Comments do not count.
std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  for (size_t at = 0; at < text.size();) {
    const size_t length = std::ranges::find_if_not(text.substr(at), is_word_byte) - (text.begin() + at);
    if (length > 0) words.push_back(text.substr(at, length));
    const bool is_comment = text[at] == '#' && (at == 0 || text[at - 1] == '\n');
    at = is_comment ? text.find('\n', at) : at + std::max<size_t>(length, 1);
  }
  return words;
}

std::string identifier_like(std::string_view wanted) {
  std::string name;
  for (const char byte : wanted.substr(wanted.size() - std::min(wanted.size(), kLongestName))) {
    if (is_word_byte(byte) || (!name.empty() && name.back() != '_')) name += is_word_byte(byte) ? byte : '_';
  }
  return is_identifier(name) || is_reserved(name) ? name : "value_" + name;
}

bool has_a_meaning(const std::string& name) {
  constexpr std::array<std::string_view, 5> kSpecial{"np", "replica", "replicas", "return", "step"};
  return is_reserved(name) || std::ranges::count(kSpecial, name) > 0 || helpers().contains(name) ||
         find_constant(name) || find_function(name);
}

std::string toml_string(std::string_view text) {
  std::string result = "\"";
  for (const char byte : text) {
    const bool is_control = static_cast<unsigned char>(byte) < ' ' || byte == '\x7f';
    if (is_control || byte == '"' || byte == '\\') {
      result += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      result += byte;
    }
  }
  return result + '"';
}

std::string alias_field(std::string_view name, std::string_view public_name) {
  return name == public_name ? "" : ", alias = " + toml_string(public_name);
}

}  // namespace

std::string_view helper_signature(std::string_view name) {
  return helpers().contains(name) ? helpers().at(name).signature : "";
}

std::string Script::claim(std::string_view wanted) {
  std::string stem = identifier_like(wanted);
  if (has_a_meaning(stem)) stem += '_';
  int& count = claims_[stem];
  if (++count == 1) return stem;
  while (!claims_.emplace(fmt::format("{}_{}", stem, count), 1).second) ++count;
  return fmt::format("{}_{}", stem, count);
}

void Script::add(Entry entry) {
  positions_[entry.name] = entries_.size();
  entries_.push_back(std::move(entry));
}

void Script::add_input(const std::string& name, std::string_view public_name, std::string_view type) {
  if (type.empty()) return add({Table::Inputs, name, fmt::format("{{ alias = {} }}", toml_string(public_name))});
  if (name == public_name) return add({Table::Inputs, name, toml_string(type)});
  add({Table::Inputs, name, fmt::format(R"({{ type = "{}"{} }})", type, alias_field(name, public_name))});
}

void Script::add_weight(const StoredTensor& tensor, std::string_view public_name) {
  weights_.push_back(tensor);
  add({Table::Weights, tensor.name(),
       fmt::format(R"({{ type = "{}", file = "{}", key = "{}"{} }})", to_string(tensor.type()), kWeightsFile,
                   tensor.name(), alias_field(tensor.name(), public_name))});
}

void Script::add_node(const std::string& name, std::string_view expression) {
  Entry entry{Table::Nodes, name, toml_string(expression)};
  open_.empty() ? add(std::move(entry)) : open_.back().locals.push_back(std::move(entry));
}

void Script::add_output(const std::string& name, std::string_view public_name, std::string_view expression) {
  if (expression != name) add_node(name, expression);
  Entry& entry = entries_[positions_.at(name)];
  entry.table = Table::Outputs;
  if (name != public_name) entry.text = fmt::format("{{ value = {}{} }}", entry.text, alias_field(name, public_name));
}

void Script::open_function(std::vector<std::string> arguments) { open_.push_back({std::move(arguments)}); }

std::vector<std::string> Script::captured_names(std::string_view result) const {
  std::vector<std::string_view> words = words_in(result);
  for (const Entry& local : open_.back().locals) std::ranges::copy(words_in(local.text), std::back_inserter(words));
  const std::set<std::string_view> used(words.begin(), words.end());
  std::set<std::string> names;
  for (const OpenFunction& outer : std::span(open_).first(open_.size() - 1)) {
    names.insert(outer.arguments.begin(), outer.arguments.end());
    for (const Entry& local : outer.locals) names.insert(local.name);
  }
  std::erase_if(names, [&](const std::string& name) { return !used.contains(name); });
  return {names.begin(), names.end()};
}

void Script::close_function(const std::string& name, std::string_view result) {
  std::string text = fmt::format("{}{}({})\"]\n", kFunctionHeader, name, fmt::join(open_.back().arguments, ", "));
  for (const Entry& local : open_.back().locals) text += fmt::format("{} = {}\n", local.name, local.text);
  open_.pop_back();
  add({Table::Functions, name, fmt::format("{}return = {}\n", text, toml_string(result))});
}

/// The inputs and the outputs, and the words of all the entries and helpers that they reach.
std::unordered_set<std::string_view> Script::used_names() const {
  std::vector<std::string_view> pending;
  for (const Entry& entry : entries_) {
    if (entry.table == Table::Inputs || entry.table == Table::Outputs) pending.push_back(entry.name);
  }
  std::unordered_set<std::string_view> used(pending.begin(), pending.end());
  while (!pending.empty()) {
    const std::string_view name = pending.back();
    pending.pop_back();
    const auto position = positions_.find(std::string(name));
    if (position == positions_.end() && !helpers().contains(name)) continue;
    const bool is_helper = position == positions_.end();
    for (const std::string_view word :
         words_in(is_helper ? helpers().at(name).text : entries_[position->second].text)) {
      if (used.insert(word).second) pending.push_back(word);
    }
  }
  return used;
}

Translation Script::finish(std::string_view comment) const {
  const std::unordered_set<std::string_view> used = used_names();
  constexpr std::array kHeaders{"\n[inputs]\n", "\n[weights]\n", "\n[nodes]\n", "\n[outputs]\n", ""};
  std::array<std::string, kHeaders.size()> tables;
  for (const Entry& entry : entries_) {
    if (!used.contains(entry.name)) continue;
    const auto table = static_cast<size_t>(entry.table);
    if (tables[table].empty()) tables[table] = kHeaders[table];
    tables[table] += entry.table == Table::Functions ? '\n' + entry.text : entry.name + " = " + entry.text + '\n';
  }
  Translation translation{fmt::format("# {}\n{}", comment, fmt::join(tables, ""))};
  for (const auto& [name, helper] : helpers()) {
    if (used.contains(name)) translation.text += fmt::format("\n{}", helper.text);
  }
  std::ranges::copy_if(weights_, std::back_inserter(translation.weights),
                       [&](const StoredTensor& weight) { return used.contains(weight.name()); });
  return translation;
}

}  // namespace tjit::onnx
