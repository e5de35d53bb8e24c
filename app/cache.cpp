#include "core/runtime/cache.hpp"

#include "app/options.hpp"
#include "app/output.hpp"
#include "core/support/text.hpp"

namespace tjit::app {

ExitStatus cache_command(const Options& options) {
  const Cache cache = Cache::from_environment();
  const bool clears = options.topic == "clear";
  const Cache::Usage removed = clears ? cache.clear() : Cache::Usage();
  const Cache::Usage usage = cache.usage();
  const std::optional<std::string> obstacle = cache.obstacle();

  if (options.format != "text") {
    Tree record = Tree::record({{"folder", cache.folder()},
                                {"entries", usage.entries},
                                {"bytes", usage.bytes},
                                {"limit_bytes", cache.capacity()},
                                {"usable", !obstacle}});
    if (obstacle) record.add("reason", *obstacle);
    if (clears) record.add("removed_entries", removed.entries).add("removed_bytes", removed.bytes);
    print_line(render("cache", record, options.format));
  } else if (clears) {
    print_line(
        fmt::format("removed {} entries, {}, from {}", removed.entries, size_in_words(removed.bytes), cache.folder()));
  } else {
    print_line(fmt::format("folder   {}\nentries  {}\nsize     {} of {}", cache.folder(), usage.entries,
                           size_in_words(usage.bytes), size_in_words(cache.capacity())));
    if (obstacle) warn(fmt::format("new kernels are not kept, because {}", *obstacle));
  }
  return ExitStatus::Success;
}

}  // namespace tjit::app
