#include "app/compiled_folder.hpp"
#include "app/job.hpp"
#include "app/output.hpp"
#include "core/support/text.hpp"

namespace tjit::app {

ExitStatus compile_command(const Options& options) {
  Options lenient = options;
  lenient.load.sources_optional = true;
  Job job(lenient, Job::Purpose::Compile);
  const plan::Plan plan = job.plan_for(job.graph().program, job.most_steps());
  write_compiled_folder(options, job, plan);
  job.end_stage("write");

  print_line(fmt::format("{}: {} for {} ({})", options.out, counted(std::ssize(plan.kernels), "kernel", "kernels"),
                         job.backend().name(), plan.target));
  for (const plan::Module& module : plan.modules) {
    for (const KernelUsage& usage : job.toolchain().usage(module.binary)) {
      print_line(
          fmt::format("  {}: {} registers, {} bytes spilled", usage.kernel, usage.registers, usage.spilled_bytes));
    }
  }
  job.finish();
  return ExitStatus::Success;
}

}  // namespace tjit::app
