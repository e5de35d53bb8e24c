tjit_library(tensor tjit_support)
