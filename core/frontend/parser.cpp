#include "core/frontend/parser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/library/promotion.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

struct Infix {
  std::string_view symbol;
  BinaryOperator op;
  int precedence;
};

constexpr int kComparison = 0;
constexpr std::array<Infix, 18> kInfixes{{
    {"==", BinaryOperator::Equal, kComparison},
    {"!=", BinaryOperator::NotEqual, kComparison},
    {"<", BinaryOperator::Less, kComparison},
    {"<=", BinaryOperator::LessEqual, kComparison},
    {">", BinaryOperator::Greater, kComparison},
    {">=", BinaryOperator::GreaterEqual, kComparison},
    {"|", BinaryOperator::Or, 1},
    {"^", BinaryOperator::Xor, 2},
    {"&", BinaryOperator::And, 3},
    {"<<", BinaryOperator::ShiftLeft, 4},
    {">>", BinaryOperator::ShiftRight, 4},
    {"+", BinaryOperator::Add, 5},
    {"-", BinaryOperator::Subtract, 5},
    {"*", BinaryOperator::Multiply, 6},
    {"/", BinaryOperator::Divide, 6},
    {"//", BinaryOperator::FloorDivide, 6},
    {"%", BinaryOperator::Modulo, 6},
    {"@", BinaryOperator::MatMul, 6},
}};

/// What to say about a token that people bring from Python or C.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kAdvice{{
    {"lambda", "there is no lambda; define the function under [functions]"},
    {"for", "there are no comprehensions; use fold, map or vmap"},
    {"in", "there is no 'in'; compare with == and combine with 'or'"},
    {"{", "there are no braces; make a group with dict(a=x, b=y)"},
    {"=", "unexpected '='; a comparison is written =="},
    {"&&", "there is no &&; use & on tensors and 'and' on plain values"},
    {"||", "there is no ||; use | on tensors and 'or' on plain values"},
    {"!", "there is no !; use ~ on tensors and 'not' on plain values"},
}};

/// Recursive descent over Python's grammar. Each rule adds its terms, and gives the position of the last.
class Parser {
 public:
  explicit Parser(const Snippet& snippet) : source_(snippet.source), tokens_(tokenize(snippet)) {}

  Expression whole_expression() {
    Expression result = detached([&] { return items_or_one("", &Parser::item); });
    expect_end();
    return result;
  }

  DeclaredType type() {
    DeclaredType result{.dtype = dtype()};
    if (!accept("["))
      fail_at(source_, peek().span, "a type needs a shape, such as {0}[2, 3], or {0}[] for a scalar",
              name_of(result.dtype));
    std::vector<std::string_view> texts;
    separated("]", [&] {
      const char* begin = peek().text.data();
      result.extents.push_back(detached([&] { return expression(); }));
      texts.push_back(trim({begin, peek().text.data()}));
    });
    expect_end();
    result.text = fmt::format("{}[{}]", name_of(result.dtype), fmt::join(texts, ", "));
    return result;
  }

  Definition signature() {
    Definition function{new_name(), Definition::Kind::Function};
    if (!accept("("))
      fail_at(source_, function.span, "a function's key lists its parameters, as in \"{}(x)\"", function.name);
    separated(")", [&] {
      Binding parameter{new_name()};
      if (accept("=")) {
        parameter.value = detached([&] { return expression(); });
      } else if (!function.parameters.empty() && function.parameters.back().value) {
        fail_at(source_, parameter.span, "'{}' needs a default, because the parameter before it has one",
                parameter.name);
      }
      function.parameters.push_back(std::move(parameter));
    });
    expect_end();
    return function;
  }

 private:
  using Kind = Term::Kind;
  using Rule = int (Parser::*)();

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  const Token& previous() const { return tokens_[next_ - 1]; }
  const Token& take() { return tokens_[next_++]; }
  /// The end has the empty text.
  bool sees(std::string_view text) const { return peek().text == text; }
  bool accept(std::string_view text) {
    const bool found = sees(text);
    if (found && !text.empty()) ++next_;
    return found;
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    constexpr size_t kLongestShown = 60;
    const Token& token = peek();
    for (const auto& [text, advice] : kAdvice) {
      if (token.text == text) fail_at(source_, token.span, "{}", advice);
    }
    if (token.kind == Token::Kind::End)
      fail_at(source_, token.span, "expected {}, but the expression ends here", wanted);
    fail_at(source_, token.span, "expected {}, but found '{}'", wanted, token.text.substr(0, kLongestShown));
  }

  void expect_end() const {
    if (!sees("")) unexpected("an operator or the end");
  }

  int add(Term term) {
    terms_.push_back(std::move(term));
    return static_cast<int>(terms_.size()) - 1;
  }

  /// The terms that a rule adds, as an expression of their own.
  Expression detached(auto rule) {
    const uint32_t begin = peek().span.begin;
    rule();
    return {std::exchange(terms_, {}), {begin, previous().span.end}};
  }

  /// Applies `rule` one level deeper.
  auto nested(int& depth, auto rule) {
    if (++depth > kDeepestNesting) {
      fail_at(source_, previous().span, "the nesting is deeper than {}; give some parts names of their own",
              kDeepestNesting);
    }
    const int result = rule();
    --depth;
    return result;
  }

  /// Elements with commas between them and perhaps after, and then `closing`.
  void separated(std::string_view closing, auto element) {
    while (!accept(closing)) {
      element();
      if (!accept(",") && !sees(closing))
        unexpected(closing.empty() ? "an operator or the end" : fmt::format("',' or '{}'", closing));
    }
  }

  DType dtype() {
    if (peek().kind != Token::Kind::Word) unexpected("a type, such as f32[2, 3]");
    const Token& word = take();
    if (const std::optional<DType> found = library::find_dtype(lower_case(word.text))) return *found;
    std::vector<std::string> names;
    for (const DTypeInfo& row : kDTypes) names.emplace_back(row.name);
    fail_at(source_, word.span, "unknown dtype '{}'; the dtypes are {}", word.text, listing(names));
  }

  Mention new_name() {
    if (peek().kind != Token::Kind::Word || is_reserved(peek().text)) unexpected("a name");
    const Token& word = take();
    return {std::string(word.text), word.span};
  }

  /// A tuple, unless there is just one element and no comma.
  int items_or_one(std::string_view closing, Rule element) {
    if (closing != ")" && sees(closing)) unexpected("a value");
    Term tuple{Kind::Tuple, peek().span};
    bool has_comma = false;
    separated(closing, [&] {
      tuple.operands.push_back((this->*element)());
      has_comma = has_comma || sees(",") || terms_.back().kind == Kind::Starred;
    });
    return tuple.operands.size() == 1 && !has_comma ? tuple.operands[0] : add(std::move(tuple));
  }

  int item() {
    if (!accept("*")) return expression();
    const Span span = previous().span;
    return add({Kind::Starred, span, {binary(kComparison + 1)}});
  }

  int index() {
    const Span span = peek().span;
    const auto bound = [&] { return sees(":") || sees(",") || sees("]") ? add({Kind::Literal, span}) : expression(); };
    const int start = sees(":") ? bound() : item();
    if (!accept(":")) return start;
    const int stop = bound();
    const int step = accept(":") ? bound() : add({Kind::Literal, span});
    return add({Kind::Slice, span, {start, stop, step}});
  }

  int expression() {
    const int value = logical("or", Kind::Or, &Parser::conjunction);
    if (!accept("if")) return value;
    const Span span = previous().span;
    const int condition = logical("or", Kind::Or, &Parser::conjunction);
    if (!accept("else")) unexpected("'else'");
    return add({Kind::Conditional, span, {condition, value, nested(operators_, [&] { return expression(); })}});
  }

  int conjunction() { return logical("and", Kind::And, &Parser::negation); }

  int logical(std::string_view word, Kind kind, Rule operand) {
    int left = (this->*operand)();
    while (accept(word)) {
      const Span span = previous().span;
      left = add({kind, span, {left, (this->*operand)()}});
    }
    return left;
  }

  int negation() { return accept("not") ? prefixed(UnaryOperator::Not, &Parser::negation) : comparison(); }

  int prefixed(UnaryOperator op, Rule operand) {
    const Span span = previous().span;
    return add({.kind = Kind::Unary,
                .span = span,
                .operands = {nested(operators_, [&] { return (this->*operand)(); })},
                .unary = op});
  }

  int comparison() {
    int left = binary(kComparison + 1);
    if (accept("is")) return identity(left);
    std::vector<int> links;
    while (const Infix* infix = next_infix(kComparison)) {
      const Span span = take().span;
      const int right = binary(kComparison + 1);
      links.push_back(add({.kind = Kind::Binary, .span = span, .operands = {left, right}, .binary = infix->op}));
      left = right;
    }
    if (links.size() > 1) return add({Kind::Chain, terms_[links[1]].span, links});
    return links.empty() ? left : links[0];
  }

  int identity(int operand) {
    const Span span = previous().span;
    const bool is_negated = accept("not");
    if (!accept("None")) unexpected("None after 'is'");
    const int test = add({Kind::IsNone, span, {operand}});
    return is_negated ? add({.kind = Kind::Unary, .span = span, .operands = {test}, .unary = UnaryOperator::Not})
                      : test;
  }

  const Infix* next_infix(int least_precedence) const {
    if (peek().kind != Token::Kind::Symbol) return nullptr;
    const auto* infix = std::ranges::find(kInfixes, peek().text, &Infix::symbol);
    return infix != kInfixes.end() && infix->precedence >= least_precedence ? infix : nullptr;
  }

  int binary(int least_precedence) {
    int left = factor();
    while (const Infix* infix = next_infix(least_precedence)) {
      const Span span = take().span;
      left = add(
          {.kind = Kind::Binary, .span = span, .operands = {left, binary(infix->precedence + 1)}, .binary = infix->op});
    }
    return left;
  }

  int factor() {
    if (accept("-")) return prefixed(UnaryOperator::Minus, &Parser::factor);
    if (accept("+")) return prefixed(UnaryOperator::Plus, &Parser::factor);
    if (accept("~")) return prefixed(UnaryOperator::Invert, &Parser::factor);
    const int base = postfix();
    if (!accept("**")) return base;
    const Span span = previous().span;
    const int exponent = nested(operators_, [&] { return factor(); });
    return add({.kind = Kind::Binary, .span = span, .operands = {base, exponent}, .binary = BinaryOperator::Power});
  }

  int postfix() {
    for (int object = atom();;) {
      const Span span = peek().span;
      if (accept("(")) {
        object = call({Kind::ValueCall, span, {object}});
      } else if (accept("[")) {
        object = add(
            {Kind::Subscript, span, {object, nested(brackets_, [&] { return items_or_one("]", &Parser::index); })}});
      } else if (accept(".")) {
        object = member(object);
      } else if (peek().kind == Token::Kind::Literal && peek().text.starts_with('.')) {
        fail_at(source_, span, "a numbered child is written in brackets, as in layers[0]");
      } else {
        return object;
      }
    }
  }

  int member(int object) {
    if (peek().kind != Token::Kind::Word) unexpected("a name after '.'");
    const Token& word = take();
    const bool is_called = accept("(");
    Term term{is_called ? Kind::MethodCall : Kind::Attribute, word.span, {object}, std::string(word.text)};
    return is_called ? call(std::move(term)) : add(std::move(term));
  }

  /// The arguments, after their opening bracket.
  int call(Term term) {
    bool has_keyword = false;
    const auto argument = [&] {
      const bool is_keyword = peek().kind == Token::Kind::Word && peek(1).text == "=";
      if (!is_keyword && has_keyword)
        fail_at(source_, peek().span, "a positional argument cannot follow a keyword argument");
      if (!is_keyword) return item();
      has_keyword = true;
      const Token& word = take();
      take();
      return add({Kind::Keyword, word.span, {expression()}, std::string(word.text)});
    };
    return nested(brackets_, [&] {
      separated(")", [&] { term.operands.push_back(argument()); });
      return add(std::move(term));
    });
  }

  int list() {
    Term term{Kind::List, previous().span};
    separated("]", [&] { term.operands.push_back(item()); });
    return add(std::move(term));
  }

  int atom() {
    const Token& token = peek();
    if (accept("(")) return nested(brackets_, [&] { return items_or_one(")", &Parser::item); });
    if (accept("[")) return nested(brackets_, [&] { return list(); });
    const auto literal = [&](Value value) { return add({.span = take().span, .literal = std::move(value)}); };
    if (token.kind == Token::Kind::Literal) return literal(token.literal);
    if (sees("...")) return literal(Ellipsis{});
    if (sees("None")) return literal(None{});
    if (sees("True") || sees("False")) return literal(sees("True"));
    if (token.kind != Token::Kind::Word || is_reserved(token.text)) unexpected("a value");
    Term term{Kind::Name, take().span, {}, std::string(token.text)};
    if (!accept("(")) return add(std::move(term));
    term.kind = Kind::Call;
    return call(std::move(term));
  }

  const SourceFile& source_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
  std::vector<Term> terms_;
  int brackets_ = 0;
  int operators_ = 0;
};

}  // namespace

Expression parse_expression(const Snippet& snippet) { return Parser(snippet).whole_expression(); }
DeclaredType parse_type(const Snippet& snippet) { return Parser(snippet).type(); }
Definition parse_signature(const Snippet& snippet) { return Parser(snippet).signature(); }

}  // namespace tjit
