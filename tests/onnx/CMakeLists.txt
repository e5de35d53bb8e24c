tjit_test(onnx tjit_onnx)
