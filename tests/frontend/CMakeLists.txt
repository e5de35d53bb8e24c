tjit_test(frontend tjit_frontend)
