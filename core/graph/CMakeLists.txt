tjit_library(graph tjit_tensor tjit_index)
