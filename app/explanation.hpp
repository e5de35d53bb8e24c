#pragma once

#include <string>
#include <vector>

#include "app/launch_facts.hpp"
#include "core/pipeline/generate.hpp"
#include "core/pipeline/provenance.hpp"

namespace tjit::app {

/// A program's plan, fresh from the compiler, with the user's names on all that it stores. Names are fit to print.
struct Explanation {
  struct Value : Holding {
    std::string name;
    TensorType type;
    int origin = 0;
  };
  struct Launch {
    LaunchFacts facts;
    std::vector<int> stores;  ///< Among its procedure's values.
    std::vector<int> loads;   ///< The same.
    std::vector<int> given;   ///< Buffers that it reads as they were before the procedure began.
  };
  struct Procedure {
    std::string title;
    std::vector<Value> values;
    std::vector<Launch> launches;
  };

  Explanation(const Program& program, const Target& target, const Dialect& dialect, const GenerateOptions& options,
              const StageObserver& observe = {});

  /// The set-up is number 0, and the routines follow.
  const plan::Procedure& planned(size_t number) const { return number == 0 ? plan.setup : plan.routines[number - 1]; }
  /// Of its given buffers and then of its loads.
  std::vector<std::string> names_read(const Launch& launch, const Procedure& procedure) const;

  Provenance provenance;  ///< Its holdings have become the procedures' values.
  plan::Plan plan;
  std::vector<Procedure> procedures;
  std::vector<std::string> buffer_names;
};

}  // namespace tjit::app
