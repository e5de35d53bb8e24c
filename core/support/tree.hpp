#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace tjit {

/// A report that is built once and printed as JSON or as an s-expression.
///
///     Tree kernel = Tree::record({{"name", "k0"}, {"grid", Tree::list_of(extents)}});
///     kernels.push(std::move(kernel));
class Tree {
 public:
  using List = std::vector<Tree>;
  using Field = std::pair<std::string, Tree>;
  using Record = std::vector<Field>;
  using Content = std::variant<std::monostate, bool, int64_t, double, std::string, List, Record>;

  /// Null.
  Tree() = default;
  // NOLINTBEGIN(google-explicit-constructor): leaves are written as plain values.
  Tree(bool value) : content_(value) {}
  Tree(std::integral auto value) : content_(static_cast<int64_t>(value)) {}
  Tree(double value) : content_(value) {}
  Tree(std::string text) : content_(std::move(text)) {}
  Tree(std::string_view text) : content_(std::string(text)) {}
  Tree(const char* text) : content_(std::string(text)) {}
  // NOLINTEND(google-explicit-constructor)

  static Tree list(List items = {});
  /// Keys are the program's own words, never a user's text. They keep their order.
  static Tree record(Record fields = {});
  template <class Range>
  static Tree list_of(const Range& items) {
    return list(List(items.begin(), items.end()));
  }

  /// Appends to a list.
  Tree& push(Tree item);
  /// Appends to a record.
  Tree& add(std::string key, Tree value);

  const Content& content() const { return content_; }

 private:
  Content content_;
};

/// One line, with no line break at its end. Infinities and NaN are null, and bytes that are not UTF-8 become U+FFFD.
std::string to_json(const Tree& tree);

/// `(head (key value) (key item item ...) (key (key value) ...) ...)`, broken into lines of about `width` columns, with
/// no line break at its end. Strings escape only `"` and `\`, and show control characters and bytes that are not UTF-8
/// as the text `\xNN`, so that every reader takes them.
std::string to_sexp(std::string_view head, const Tree& tree, size_t width = 100);

}  // namespace tjit
