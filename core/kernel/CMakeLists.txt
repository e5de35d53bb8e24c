tjit_library(kernel tjit_schedule)
