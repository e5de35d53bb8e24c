tjit_test(compiler tjit_cpu tjit_cuda tjit_frontend)
