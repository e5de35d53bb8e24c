tjit_test(tensor tjit_tensor)
