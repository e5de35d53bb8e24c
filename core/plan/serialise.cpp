#include "core/plan/serialise.hpp"

#include <concepts>
#include <tuple>

#include "core/support/format.hpp"
#include "core/support/hash.hpp"

namespace tjit::plan {
namespace {

constexpr size_t kChecksumLength = 32;

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// `Exact`, with or without const.
template <class T, class Exact>
concept Is = std::same_as<std::remove_const_t<T>, Exact>;

// What is stored of each type, in order. Writing and reading share these lists.
auto fields(Is<Scalar> auto& x) { return std::tie(x.dtype, x.bits); }
auto fields(Is<TensorType> auto& x) { return std::tie(x.dtype, x.shape); }
auto fields(Is<Buffer> auto& x) { return std::tie(x.name, x.type, x.role, x.variable, x.initialised); }
auto fields(Is<Module> auto& x) { return std::tie(x.source, x.binary); }
auto fields(Is<Kernel> auto& x) {
  return std::tie(x.name, x.module, x.items, x.threads, x.scratch_bytes, x.operations, x.bytes);
}
auto fields(Is<Argument> auto& x) { return std::tie(x.buffer, x.offset, x.written); }
auto fields(Is<KernelCall> auto& x) { return std::tie(x.kernel, x.scalars); }
auto fields(Is<MatmulCall::Matrix> auto& x) { return std::tie(x.dtype, x.batch, x.row, x.column); }
auto fields(Is<MatmulCall> auto& x) {
  return std::tie(x.batch, x.m, x.n, x.k, x.a, x.b, x.c, x.allows_tf32, x.has_bias);
}
auto fields(Is<AllReduceCall> auto& x) { return std::tie(x.reduction); }
auto fields(Is<Launch> auto& x) { return std::tie(x.call, x.arguments, x.origins, x.arithmetic); }
auto fields(Is<Placement> auto& x) { return std::tie(x.origin, x.mode, x.reason); }
auto fields(Is<Procedure::Swap> auto& x) { return std::tie(x.state, x.spare); }
auto fields(Is<Procedure::Check> auto& x) { return std::tie(x.buffer, x.origin, x.complaint); }
auto fields(Is<Procedure> auto& x) {
  return std::tie(x.name, x.launches, x.outputs, x.swaps, x.checks, x.until, x.gate, x.placements);
}
auto fields(Is<Plan> auto& x) { return std::tie(x.target, x.buffers, x.modules, x.kernels, x.setup, x.routines); }

// What is hashed of a program, besides its nodes and variables.
auto fields(const Origin& x) { return std::tie(x.name, x.parent); }
auto fields(const Routine::Output& x) { return std::tie(x.name, x.node); }
auto fields(const Routine::Update& x) { return std::tie(x.variable, x.node); }
auto fields(const Routine& x) { return std::tie(x.name, x.outputs, x.updates, x.until); }

class Writer {
 public:
  template <class... Values>
  void write(const Values&... values) {
    (put(values), ...);
  }
  std::string take() { return std::move(bytes_); }

 private:
  void put(const std::string& text) {
    put(text.size());
    bytes_ += text;
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    write(value.has_value(), value.value_or(T{}));
  }
  template <class... Cases>
  void put(const std::variant<Cases...>& value) {
    std::visit([&](const auto& chosen) { write(value.index(), chosen); }, value);
  }
  template <class T>
  void put(const T& value) {
    if constexpr (Plain<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      std::apply([this](const auto&... parts) { this->write(parts...); }, fields(value));
    }
  }

  std::string bytes_;
};

/// Takes any bytes, and never allocates by a length that they merely claim.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  /// Whether the bytes were just what has been read.
  bool has_fitted() const { return !is_malformed_ && rest_.empty(); }

  template <class T>
  T read() {
    T value{};
    get(value);
    return value;
  }

 private:
  std::string_view take(size_t length) {
    is_malformed_ |= length > rest_.size();
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void get(bool& value) { value = read<uint8_t>() != 0; }
  void get(std::string& text) { text = take(read<size_t>()); }
  template <class T>
  void get(std::vector<T>& items) {
    for (auto left = read<size_t>(); left > 0 && !is_malformed_; --left) get(items.emplace_back());
  }
  template <class T>
  void get(std::optional<T>& value) {
    const bool present = read<bool>();
    value = read<T>();
    if (!present) value.reset();
  }
  template <class... Cases>
  void get(std::variant<Cases...>& value) {
    const auto chosen = read<size_t>();
    is_malformed_ |= chosen >= sizeof...(Cases);
    size_t index = 0;
    ((index++ == chosen ? get(value.template emplace<Cases>()) : void()), ...);
  }
  template <class T>
  void get(T& value) {
    if constexpr (Plain<T>) {
      take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    } else {
      std::apply([this](auto&... parts) { (this->get(parts), ...); }, fields(value));
    }
  }

  std::string_view rest_;
  bool is_malformed_ = false;
};

}  // namespace

std::string versioned(std::string_view key) { return fmt::format("plan {} {}", kFormatVersion, key); }

std::string fingerprint(const Program& program) {
  Writer writer;
  writer.write(program.graph.origins(), program.routines, program.graph.size());
  for (NodeId id = 0; id < program.graph.size(); ++id) {
    const Node& node = program.graph[id];
    writer.write(to_string(node.op), node.type, node.operands, node.origin);
  }
  for (const Variable& variable : program.variables) {
    writer.write(variable.name, variable.role, variable.node, variable.load ? std::nullopt : variable.init);
  }
  return content_hash({writer.take()});
}

std::string serialise(const Plan& plan, std::string_view key) {
  Writer writer;
  writer.write(plan);
  return seal(writer.take(), versioned(key));
}

std::optional<Plan> deserialise(std::string_view bytes, std::string_view key) {
  const std::optional<std::string_view> content = unseal(bytes, versioned(key));
  if (!content) return std::nullopt;
  Reader reader(*content);
  auto plan = reader.read<Plan>();
  if (!reader.has_fitted()) return std::nullopt;
  return plan;
}

std::string seal(std::string content, std::string_view key) {
  content += content_hash({key, content});
  return content;
}

std::optional<std::string_view> unseal(std::string_view bytes, std::string_view key) {
  if (bytes.size() < kChecksumLength) return std::nullopt;
  const std::string_view content = bytes.substr(0, bytes.size() - kChecksumLength);
  if (!bytes.ends_with(content_hash({key, content}))) return std::nullopt;
  return content;
}

}  // namespace tjit::plan
