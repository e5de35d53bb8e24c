tjit_test(support tjit_support)
