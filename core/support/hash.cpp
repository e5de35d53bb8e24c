#include "core/support/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <vector>

#include "core/support/format.hpp"

namespace tjit {

std::string content_hash(std::initializer_list<std::string_view> parts) {
  std::vector<XXH128_hash_t> hashes;
  for (const std::string_view part : parts) hashes.push_back(XXH3_128bits(part.data(), part.size()));
  const XXH128_hash_t hash = XXH3_128bits(hashes.data(), hashes.size() * sizeof(XXH128_hash_t));
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace tjit
