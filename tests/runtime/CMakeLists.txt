tjit_test(runtime tjit_cpu)
