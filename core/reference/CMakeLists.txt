tjit_library(reference tjit_graph)
