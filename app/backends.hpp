#pragma once

#include <memory>
#include <string>
#include <vector>

#include "app/options.hpp"
#include "core/pipeline/backend.hpp"

namespace tjit::app {

/// In order of preference.
std::vector<std::unique_ptr<Backend>> all_backends();
/// An unknown name is the user's error.
std::unique_ptr<Backend> backend_named(const std::string& name);
/// The one for an architecture, or if that is empty, the first that has a device.
std::unique_ptr<Backend> default_backend(const std::string& architecture);

/// The one that `--backend` names, whether or not it can run. With no name, the first that can, which is reported.
std::unique_ptr<Backend> choose_backend(const Options& options);

/// The options once for each backend that they name.
std::vector<Options> for_each_backend(const Options& options);

}  // namespace tjit::app
