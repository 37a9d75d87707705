opdiff_layer(cuda USES tensor PRIVATE ${CMAKE_DL_LIBS})
