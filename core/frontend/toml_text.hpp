#pragma once

#include <string>
#include <string_view>

#include "core/frontend/lexer.hpp"

/// What the TOML reader needs from a file's raw text, which toml++ does not give.
namespace tjit {

/// Without its byte-order mark. Refuses what is too large or too deep to parse.
SourceFile read_source(const std::string& path);
/// Walks the quoted text that starts at `at` beside its decoded `content`, to learn where each byte came from.
Snippet snippet_at(const SourceFile& source, size_t at, std::string_view content);
/// The likely fix for a TOML error at `at`, judged by what comes before it on its line.
std::string_view advice_for(std::string_view reason, std::string_view text, size_t at);

}  // namespace tjit
