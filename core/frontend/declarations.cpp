#include "core/frontend/declarations.hpp"

#include <algorithm>

#include "core/library/conversion.hpp"
#include "core/support/math.hpp"
#include "core/tensor/convert.hpp"

namespace tjit {
namespace {

Variable::Role role_of(const Definition& definition) {
  return definition.kind == Definition::Kind::Input    ? Variable::Role::Input
         : definition.kind == Definition::Kind::Weight ? Variable::Role::Weight
                                                       : Variable::Role::State;
}

HostTensor scalar_from(const TypedNumber& typed, DType dtype) {
  if (const std::optional<Integer> whole = library::integer_of(typed.number)) {
    const auto fits = [&](DType holder) { return library::fits(*whole, holder); };
    if (is_float(dtype) ? !fits(DType::I64) && !fits(DType::U64) : !fits(dtype))
      fail("{} does not fit {}", typed.place, name_of(dtype));
  } else if (!is_float(dtype)) {
    fail("{} gives a float, but the value is declared as {}[]", typed.place, name_of(dtype));
  }
  HostTensor tensor({dtype, {}});
  tensor.set(0, library::to_scalar(typed.number, dtype));
  return tensor;
}

Observation observe(const Definition& definition, const Source& source) {
  if (const auto* stored = std::get_if<StoredTensor>(&source)) return {&definition, stored->type(), stored->place()};
  const auto& typed = std::get<TypedNumber>(source);
  return {&definition, {library::own_dtype(typed.number), {}}, typed.place};
}

/// Why the files of a value cannot be used, if that is so.
std::optional<Error> failure_of(const Supply& supply) {
  try {
    if (const auto* stored = std::get_if<StoredTensor>(supply.single())) stored->type();
  } catch (const Error& error) {
    return error;
  }
  return supply.failure;
}

std::string conversion_advice(DType from, DType to) {
  return fmt::format("{} is not converted to {} unless the graph says so, with astype", name_of(from), name_of(to));
}

}  // namespace

Tensor to_tensor_like(Context& context, const Value& value, DType dtype) {
  if (value.is<Tensor>()) return *value.as<Tensor>();
  if (is_float(dtype) || (value.is_number() && is_convertible(library::own_dtype(value), dtype)))
    return to_tensor(context, value, dtype);
  const Tensor natural = to_tensor(context, value);
  return is_convertible(natural.dtype(), dtype) ? to_tensor(context, value, dtype) : natural;
}

Declarations::Declarations(const Names& names, const Sources& sources, Dimensions dimensions, Builder& builder,
                           bool random, std::optional<Slicing> slicing)
    : names_(names),
      sources_(sources),
      dimensions_(std::move(dimensions)),
      builder_(builder),
      random_(random),
      slicing_(slicing),
      evaluator_(names, builder, [this](int index) { return declare(index); }) {
  if (slicing) dimensions_.assign(slicing->dimension, slicing->length, "--chunk");
}

Value Declarations::declare(int index) {
  return names_[index].is_variable() ? variable(names_[index]) : dimension(index);
}

Value Declarations::dimension(int index) {
  if (const std::optional<Value> value = dimensions_.value_of(index)) return *value;
  const Definition* holder = nullptr;
  for (const Definition& definition : names_.document().definitions) {
    if (!definition.type || !dimensions_.is_in(*definition.type, index)) continue;
    if (const std::optional<Error> failure = failure_of(sources_.of(definition.public_name())))
      throw missing(definition, failure);
    bind_from_init(index, definition);
    if (const std::optional<Value> value = dimensions_.value_of(index)) return *value;
    if (holder == nullptr) holder = &definition;
  }
  ensure(holder != nullptr, "a dimension is in no shape");
  const bool has_source = holder->value || sources_.of(holder->public_name()).single() != nullptr;
  const std::string supply =
      has_source ? "" : fmt::format("supply '{0}' with --input {0}=FILE, or ", holder->public_name());
  throw MissingSource(
      names_.source(), names_[index].span,
      fmt::format("nothing gives the dimension '{0}' a value; {1}use --set {0}=N or a default in [params]",
                  names_[index].name, supply));
}

void Declarations::bind_from_init(int index, const Definition& variable) {
  if (!variable.value || names_.depends_on(*variable.value, index) || !being_bound_.insert(index).second) return;
  const Value init = evaluator_.evaluate(*variable.value);
  if (!init.is_number()) dimensions_.solve({{&variable, to_tensor(builder_, init).type(), "its init"}});
  being_bound_.erase(index);
}

Value Declarations::variable(const Definition& definition) {
  const Supply& supply = sources_.of(definition.public_name());
  if (definition.type) return typed_variable(definition, supply);

  const Source* single = supply.single();
  const std::optional<Error> failure = failure_of(supply);
  const bool is_supplied = supply.whole || !supply.parts.empty();
  // A group whose file failed goes on with the tensors that --input gave it.
  const bool is_hopeless = failure ? single != nullptr || !is_supplied : !is_supplied && !definition.value;
  if (is_hopeless) throw missing(definition, failure);

  const std::optional<Value> init = evaluate_init(definition, supply.whole || single != nullptr);
  if (init && init->is<Group>()) {
    if (single != nullptr)
      fail("'{}' is a group, but {} is a single tensor", definition.name, observe(definition, *single).place);
    return group_variable(definition, supply, *init->as<Group>());
  }
  const std::optional<Tensor> first = init ? std::optional(to_tensor(builder_, *init)) : std::nullopt;
  if (single != nullptr)
    return from_source(definition, "", *single, first ? std::optional(first->dtype()) : std::nullopt);
  if (!first) return group_variable(definition, supply, std::nullopt);
  if (supply.whole)
    fail("the init of '{}' is a single tensor, but its file is a group; choose one with 'key'", definition.name);
  return from_init(definition, "", *first);
}

/// When a file gives the value, the init only says the dtype, and the run can do without it.
std::optional<Value> Declarations::evaluate_init(const Definition& definition, bool is_optional) {
  try {
    return definition.value ? std::optional(evaluator_.evaluate(*definition.value)) : std::nullopt;
  } catch (const MissingSource&) {
    if (!is_optional) throw;
    return std::nullopt;
  }
}

Tensor Declarations::typed_variable(const Definition& definition, const Supply& supply) {
  const TensorType type = evaluate_type(definition.type.value());
  const std::optional<Error> failure = failure_of(supply);
  const Source* source = supply.single();
  if (failure || (source == nullptr && !definition.value && !random_)) {
    return add(definition, "", {}, type, {.missing = std::make_exception_ptr(missing(definition, failure))});
  }
  if (source == nullptr)
    return from_init(definition, "", definition.value ? typed_init(definition, type) : random_values(definition, type));

  const Observation actual = observe(definition, *source);
  const auto* stored = std::get_if<StoredTensor>(source);
  if (stored != nullptr) {
    const DType dtype = actual.type.dtype;
    if (!is_convertible(dtype, type.dtype)) dimensions_.fail_mismatch(actual, conversion_advice(dtype, type.dtype));
    if (const std::optional<int> axis = sliced_axis(definition)) return from_slices(definition, *stored, type, *axis);
  }
  if (actual.type.shape != type.shape) dimensions_.fail_mismatch(actual);
  return from_source(definition, "", *source, type.dtype);
}

Group Declarations::group_variable(const Definition& definition, const Supply& supply,
                                   const std::optional<Group>& init) {
  // The keys are those of the whole value, else of the init. Only with neither are they those of the parts.
  std::map<std::string, const Source*> members;
  if (supply.whole || !init) {
    for (const auto& [key, source] : supply.whole ? *supply.whole : supply.parts) members[key] = &source;
  } else {
    for (const std::string& key : init->keys()) members[key] = nullptr;
  }
  for (const auto& [key, source] : supply.parts) {
    if (members.contains(key)) members[key] = &source;
  }

  std::vector<std::pair<std::string, Group::Loader>> leaves;
  for (const auto& member : members) {
    leaves.emplace_back(
        member.first, [this, &definition, &supply, init, key = member.first, source = member.second]() -> Value {
          const std::optional<Value> leaf = init ? init->find(key) : std::nullopt;
          const std::optional<Tensor> first = leaf ? std::optional(to_tensor(builder_, *leaf)) : std::nullopt;
          if (source == nullptr && supply.failure) throw missing(definition, supply.failure);
          if (source == nullptr) return from_init(definition, key, first.value());
          return from_source(definition, key, *source, first ? std::optional(first->dtype()) : std::nullopt);
        });
  }
  return Group(std::move(leaves));
}

TensorType Declarations::evaluate_type(const DeclaredType& declared) {
  TensorType type{declared.dtype, {}};
  for (const Expression& extent : declared.extents) {
    type.shape.push_back(evaluator_.at(extent.span, [&] {
      const int64_t length = to_integer(builder_, evaluator_.evaluate(extent), "the length of an axis");
      if (length < 0)
        fail("the length of an axis cannot be {}; a name stands for whatever length the file has", length);
      return length;
    }));
  }
  if (type.rank() > kLargestRank) fail("a tensor has at most {} axes, not {}", kLargestRank, type.rank());
  return type;
}

std::optional<int> Declarations::sliced_axis(const Definition& definition) const {
  const DeclaredType& declared = definition.type.value();
  if (!slicing_ || definition.kind != Definition::Kind::Input || !dimensions_.is_in(declared, slicing_->dimension))
    return std::nullopt;
  const std::string& name = names_[slicing_->dimension].name;
  std::optional<int> found;
  for (int axis = 0; axis < std::ssize(declared.extents); ++axis) {
    const Expression& extent = declared.extents[axis];
    if (std::ranges::count(dimensions_.names_in(extent), slicing_->dimension) == 0) continue;
    if (found || extent.as_name() == nullptr) {
      fail("--chunk cannot slice '{}', which is {}: '{}' must be the whole of exactly one axis", definition.name,
           declared.text, name);
    }
    found = axis;
  }
  return found;
}

Tensor Declarations::from_source(const Definition& definition, const std::string& key, const Source& source,
                                 std::optional<DType> dtype) {
  const Observation actual = observe(definition, source);
  const TensorType type{dtype.value_or(actual.type.dtype), actual.type.shape};
  if (const auto* typed = std::get_if<TypedNumber>(&source)) {
    return add(definition, key, {.load = [value = scalar_from(*typed, type.dtype)] { return value; }}, type);
  }
  if (!is_convertible(actual.type.dtype, type.dtype)) {
    fail("'{}' is {}, but {} is {}; {}", definition.name, to_string(type), actual.place, to_string(actual.type),
         conversion_advice(actual.type.dtype, type.dtype));
  }
  const auto load = [stored = std::get<StoredTensor>(source), type] {
    return convert(stored.read(), type.dtype, stored.place());
  };
  return add(definition, key, {.load = load}, type);
}

Tensor Declarations::from_slices(const Definition& definition, const StoredTensor& stored, const TensorType& type,
                                 int axis) {
  Shape shape = stored.type().shape;
  shape[axis] = type.shape[axis];
  if (shape != type.shape) dimensions_.fail_mismatch(observe(definition, stored));
  const auto read = [stored, axis, dtype = type.dtype](int64_t start, int64_t length) {
    return convert(stored.read_slice(axis, start, length), dtype, stored.place());
  };
  sliced_inputs_.push_back({definition.public_name(), read});
  return add(definition, "", {.load = [read, length = type.shape[axis]] { return read(0, length); }}, type,
             {.varies = fmt::format("the chunks of '{}'", definition.name)});
}

Tensor Declarations::from_init(const Definition& definition, const std::string& key, Tensor init) {
  return add(definition, key, {.init = init.id()}, init.type());
}

/// A plain number fills the declared shape.
Tensor Declarations::typed_init(const Definition& definition, const TensorType& type) {
  const Value value = evaluator_.evaluate(definition.value.value());
  const Tensor init = to_tensor_like(builder_, value, type.dtype);
  const Observation actual{&definition, init.type(), "its init"};
  if (!is_convertible(init.dtype(), type.dtype))
    dimensions_.fail_mismatch(actual, conversion_advice(init.dtype(), type.dtype));
  if (value.is_number()) return init.sibling(builder_.graph().broadcast(init.id(), type.shape, {}));
  if (init.shape() != type.shape) dimensions_.fail_mismatch(actual);
  return to_tensor(builder_, init, type.dtype);
}

/// Floats are normal. Integers are 0 or 1, which are valid as indices of nearly anything. The seed comes from the name,
/// so that editing the rest of the graph changes nothing.
Tensor Declarations::random_values(const Definition& definition, const TensorType& type) {
  uint64_t seed = 0;
  for (const char letter : definition.name) seed = mix(seed, static_cast<unsigned char>(letter));
  const Value shape = Value::list({type.shape.begin(), type.shape.end()});
  Value values =
      call(builder_, find_function("normal").value(), {{shape}, {{"seed", static_cast<int64_t>(seed >> 33U)}}});
  if (!is_float(type.dtype)) values = apply(builder_, BinaryOperator::Greater, values, 0);
  return to_tensor(builder_, values, type.dtype);
}

Tensor Declarations::add(const Definition& definition, const std::string& key, Variable variable, TensorType type,
                         Builder::Facts facts) {
  variable.name = key.empty() ? definition.public_name() : definition.public_name() + '.' + key;
  variable.role = role_of(definition);
  if (definition.kind == Definition::Kind::State) facts.varies = fmt::format("the state '{}'", definition.name);
  return builder_.add(std::move(variable), std::move(type), std::move(facts));
}

Tensor Declarations::add_step_counter(const RoutineDefinition* routine) {
  const Definition counter{{step_counter_name(routine), {}}, Definition::Kind::State};
  const Source* supplied = sources_.of(counter.name).single();
  const Tensor step = from_source(counter, "", supplied != nullptr ? *supplied : TypedNumber{0, ""}, DType::I64);
  if (step.rank() > 0)
    fail("'{}' is i64[], but {} is {}", counter.name, observe(counter, *supplied).place, to_string(step.type()));
  return step;
}

MissingSource Declarations::missing(const Definition& definition, const std::optional<Error>& failure) const {
  if (failure) return {names_.source(), definition.span, failure->what(), failure->status()};
  const bool is_scalar = definition.type && definition.type->extents.empty();
  return {
      names_.source(), definition.span,
      fmt::format("the {} '{}' has no source; supply it with --input {}={}, or give it a 'file' or an 'init'",
                  name_of(definition.kind), definition.name, definition.public_name(), is_scalar ? "NUMBER" : "FILE")};
}

}  // namespace tjit
