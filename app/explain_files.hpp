#pragma once

#include <optional>
#include <string>

#include "app/explanation.hpp"
#include "app/profile.hpp"

/// An explanation in the forms that other programs show.
namespace tjit::app {

/// For Graphviz: the user's nodes, in a box for each launch.
std::string as_dot(const Explanation& explanation, const Graph& written);

/// A module's source, with a comment above each kernel that gives its launches, their nodes and their arguments.
std::string marked_source(const Explanation& explanation, const plan::Module& module);

/// What a device made of the plan.
struct Measurements {
  Profile profile;
  DeviceLimits limits;
};

/// One page that needs no other file and has no script. The plan's temporaries have been placed.
std::string as_html(const Explanation& explanation, const std::string& title,
                    const std::optional<Measurements>& measurements);

}  // namespace tjit::app
