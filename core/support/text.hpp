#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tjit {

/// The candidate that `name` is most likely a misspelling of, if any is close.
std::optional<std::string> nearest_name(std::string_view name, const std::vector<std::string>& candidates);
/// "; did you mean 'NEAREST'?", or nothing if no candidate is close.
std::string suggestion(std::string_view name, const std::vector<std::string>& candidates);
/// The suggestion if there is one, or else "; the choices are a, b and c".
std::string suggestion_or_choices(std::string_view name, const std::vector<std::string>& candidates);
/// "a, b and c", cut short if there are many.
std::string listing(const std::vector<std::string>& names);

/// The number of bytes in the UTF-8 character that `text` starts with, or 0 if it starts with none.
int utf8_length(std::string_view text);
/// The text, with `\xNN` for each control character, backslash and byte that is not UTF-8.
std::string printable(std::string_view text);
std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
/// The parts between separators, without the empty ones.
std::vector<std::string> parts_of(std::string_view text, char separator);
/// "1 kernel", "2 kernels"
std::string counted(int64_t count, std::string_view singular, std::string_view plural);

/// "512 B", "1.5 MiB"
std::string size_in_words(int64_t bytes);
/// Such as 4096, 64K, 300MB or 1.5GiB, where every unit is a power of 1024. `what` names it in an error.
int64_t parse_size(const std::string& text, std::string_view what);

}  // namespace tjit
