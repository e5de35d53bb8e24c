tjit_library(support fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
