tjit_library(pipeline tjit_runtime)
