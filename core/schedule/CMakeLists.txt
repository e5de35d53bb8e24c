tjit_library(schedule tjit_graph)
