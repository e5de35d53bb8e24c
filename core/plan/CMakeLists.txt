tjit_library(plan tjit_graph)
