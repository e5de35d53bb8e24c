#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace tjit {

/// 128 bits of xxHash as 32 hexadecimal digits, for cache keys and checksums. Where the parts divide matters.
std::string content_hash(std::initializer_list<std::string_view> parts);

}  // namespace tjit
