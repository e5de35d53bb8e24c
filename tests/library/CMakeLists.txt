tjit_test(library tjit_frontend)
