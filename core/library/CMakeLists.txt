tjit_library(library tjit_reference)
