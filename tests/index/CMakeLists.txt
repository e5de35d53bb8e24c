tjit_test(index tjit_index)
