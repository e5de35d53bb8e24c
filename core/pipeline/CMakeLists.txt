tjit_library(pipeline tjit_runtime tjit_kernel)
