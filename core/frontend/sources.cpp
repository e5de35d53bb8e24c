#include "core/frontend/sources.hpp"

#include <fmt/format.h>

#include "core/frontend/lexer.hpp"
#include "core/support/file.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

SourceTree tree_of(const TensorFile& file) {
  SourceTree tree;
  for (const StoredTensor& tensor : file.tensors) tree.insert_or_assign(tensor.name(), tensor);
  return tree;
}

SourceTree select(const SourceTree& tree, const std::string& key, std::string_view place) {
  if (const auto found = tree.find(key); found != tree.end()) return {{"", found->second}};
  if (tree.contains("")) fail("{} holds a single tensor, so it has no key '{}'", place, key);
  std::vector<std::string> keys;
  for (const auto& [name, source] : tree) keys.push_back(name);
  fail("{} has no tensor '{}'{}", place, key, suggestion_or_choices(key, keys));
}

SourceTree subtree(const SourceTree& tree, const std::string& root) {
  if (tree.contains(root)) return {{"", tree.at(root)}};
  SourceTree children;
  for (const auto& [key, source] : tree) {
    if (key.starts_with(root + '.')) children.emplace(key.substr(root.size() + 1), source);
  }
  return children;
}

/// In a list, an .npy file's tensor takes the file's name.
SourceTree open_list(const std::vector<std::string>& paths) {
  SourceTree tree;
  for (const std::string& path : paths) {
    const TensorFile file = open_tensors(path);
    const std::string file_name = path.substr(path.rfind('/') + 1);
    for (const StoredTensor& tensor : file.tensors) {
      const std::string key = file.is_group ? tensor.name() : file_name.substr(0, file_name.rfind('.'));
      if (const auto [first, is_new] = tree.emplace(key, tensor); !is_new) {
        fail("two files hold the same key: {} and {}", std::get<StoredTensor>(first->second).place(), tensor.place());
      }
    }
  }
  return tree;
}

/// Many values may take their keys from one archive, which is opened once.
using OpenFiles = std::map<std::pair<std::vector<std::string>, bool>, SourceTree>;

SourceTree open_declared(const Definition& variable, OpenFiles& open_files) {
  if (variable.stored) return {{"", *variable.stored}};
  SourceTree& tree = open_files[{variable.files, variable.has_file_list}];
  if (tree.empty())
    tree = variable.has_file_list ? open_list(variable.files) : tree_of(open_tensors(variable.files[0]));
  const std::string place = fmt::to_string(fmt::join(variable.files, " with "));
  if (variable.key) return select(tree, *variable.key, place);
  if (variable.type && !tree.contains(""))
    fail("{} is a group of tensors; choose one with 'key', or leave out 'type'", place);
  return tree;
}

}  // namespace

const Source* Supply::single() const {
  if (parts.contains("")) return &parts.at("");
  return whole && whole->contains("") ? &whole->at("") : nullptr;
}

std::string step_counter_name(const RoutineDefinition* routine) {
  return routine != nullptr ? "step." + routine->name : "step";
}

bool Sources::Target::is_single() const {
  if (definition == nullptr || definition->type || definition->key) return true;
  return !definition->has_file_list && !definition->files.empty() && definition->files[0].ends_with(".npy");
}

Sources::Sources(const Names& names, const std::vector<std::string>& inputs) : names_(names) {
  const Document& document = names.document();
  if (names.uses_step()) {
    if (document.routines.empty()) targets_[step_counter_name(nullptr)] = {};
    for (const RoutineDefinition& routine : document.routines) targets_[step_counter_name(&routine)] = {};
  }
  for (const Definition& definition : document.definitions) {
    if (definition.is_variable()) targets_[definition.public_name()].definition = &definition;
  }
  for (const std::string& argument : inputs) take_input(argument);

  OpenFiles open_files;
  for (auto& [name, target] : targets_) {
    Supply& supply = target.supply;
    if (target.definition == nullptr || target.definition->files.empty() || supply.whole || supply.single() != nullptr)
      continue;
    try {
      supply.whole = open_declared(*target.definition, open_files);
    } catch (const Error& error) {
      supply.failure = error;
    }
  }
}

/// The longest name that `name` is, or starts with as NAME.key.
std::optional<Sources::Match> Sources::match(const std::string& name) {
  if (const auto found = targets_.find(name); found != targets_.end()) return Match{&found->second, ""};
  for (size_t dot = name.rfind('.'); dot != std::string::npos && dot > 0; dot = name.rfind('.', dot - 1)) {
    const auto found = targets_.find(name.substr(0, dot));
    if (found != targets_.end() && !found->second.is_single() && dot + 1 < name.size())
      return Match{&found->second, name.substr(dot + 1)};
  }
  return std::nullopt;
}

void Sources::take_input(const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos) return take_archive(argument);
  const std::string name(trim(argument.substr(0, equals)));
  const std::optional<int> index = names_.find(name);
  std::optional<Match> found = match(name);
  if (!found && index && names_[*index].is_variable()) found = match(names_[*index].public_name());
  if (found) return take_named(*found, name, argument.substr(equals + 1));

  if (path_exists(argument)) return take_archive(argument);
  const bool is_number = index && is_settable(names_[*index]);
  fail("--input {}: the graph has no input, weight or state '{}'{}", argument, name,
       is_number ? "; it is a number, so use --set" : suggestion_or_choices(name, target_names()));
}

void Sources::take_named(const Match& match, const std::string& name, const std::string& value) {
  if (value.empty()) fail("--input {}= needs a file or a number after it", name);
  const Definition* definition = match.target->definition;
  SourceTree tree;
  if (const std::optional<Value> number = parse_number(value)) {
    tree.emplace("", TypedNumber{*number, fmt::format("--input {}={}", name, value)});
  } else {
    tree = tree_of(open_tensors(value));
  }
  // A value that starts from an init is given what an earlier run saved, as NAME or NAME.key.
  if (definition != nullptr && definition->value && definition->files.empty() && !definition->key &&
      match.key.empty()) {
    if (SourceTree saved = subtree(tree, definition->public_name()); !saved.empty()) tree = std::move(saved);
  }
  if (!tree.contains("") && (match.target->is_single() || !match.key.empty())) {
    // One tensor is wanted from an archive.
    const bool has_key = definition != nullptr && definition->key;
    const bool is_only = !has_key && tree.size() == 1;
    tree = select(tree, has_key ? *definition->key : is_only ? tree.begin()->first : name, value);
  }
  if (match.key.empty()) {
    match.target->supply = {.whole = std::move(tree)};
  } else {
    match.target->supply.parts.insert_or_assign(match.key, tree.at(""));
  }
}

void Sources::take_archive(const std::string& path) {
  const TensorFile file = open_tensors(path);
  if (!file.is_group)
    fail("--input {0} does not say what it is for; write --input NAME={0}{1}", path,
         suggestion_or_choices("", target_names()));
  std::vector<std::string> unmatched;
  for (const StoredTensor& tensor : file.tensors) {
    if (const std::optional<Match> found = match(tensor.name())) {
      found->target->supply.parts.insert_or_assign(found->key, tensor);
    } else {
      unmatched.push_back(tensor.name());
    }
  }
  if (unmatched.size() < file.tensors.size()) return;
  fail("--input {} matches no input, weight or state: it holds {}, and the graph takes {}", path,
       unmatched.empty() ? "no tensors" : listing(unmatched), targets_.empty() ? "none" : listing(target_names()));
}

std::vector<std::string> Sources::target_names() const {
  std::vector<std::string> names;
  for (const auto& [name, target] : targets_) names.push_back(name);
  return names;
}

}  // namespace tjit
