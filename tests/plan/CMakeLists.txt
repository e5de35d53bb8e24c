tjit_test(plan tjit_plan)
