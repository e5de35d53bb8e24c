tjit_library(schedule tjit_graph tjit_target)
