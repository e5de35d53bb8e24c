tjit_library(index tjit_support)
