"""ONNX Runtime. It also gives the right answers for ONNX models, with its rewrites turned off."""

import logging
import os

import numpy as np
import onnxruntime
import torch
from case import Arrays, Case
from timing import Step
from torch_peers import Model

logging.getLogger("torch.onnx").setLevel(logging.ERROR)


def prepare(case: Case) -> None:
    assert case.onnx_inputs
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(case.graph, options)
    with np.load(case.onnx_inputs) as file:
        values = {entry.name: file[entry.name] for entry in session.get_inputs()}
    expected = dict(zip((entry.name for entry in session.get_outputs()), session.run(None, values), strict=True))
    case.prepare(values, expected, {name: x.dtype.name for name, x in values.items()})


def ort(case: Case) -> tuple[Arrays, Step]:
    """Shapes are fixed and results go to buffers bound beforehand. A state is computed but not fed back."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    options.log_severity_level = 3
    values = case.values()
    if case.onnx_inputs:
        for entry in onnxruntime.InferenceSession(case.graph, options).get_inputs():
            for dimension, length in zip(entry.shape, values[entry.name].shape, strict=True):
                if isinstance(dimension, str):
                    options.add_free_dimension_override_by_name(dimension, length)
        session = onnxruntime.InferenceSession(case.graph, options)
        inputs, outputs = ([entry.name for entry in side] for side in (session.get_inputs(), session.get_outputs()))
    else:
        model = Model(case)
        program = torch.onnx.export(model.traced(), (*model.inputs, *model.state), opset_version=23, verbose=False)
        # These rewrites lead to an operator that has no f64 kernel.
        unusable = ["MatmulTransposeFusion", "MatMulScaleFusion"] if "float64" in case.dtypes().values() else []
        serialised = program.model_proto.SerializeToString()
        session = onnxruntime.InferenceSession(serialised, options, disabled_optimizers=unusable)
        inputs, outputs = model.graph.inputs + model.graph.state, model.graph.results

    feeds = {entry.name: values[name] for entry, name in zip(session.get_inputs(), inputs, strict=True)}
    held = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in feeds.items()}
    results = session.run_with_ort_values(None, held)
    binding = session.io_binding()
    for name, value in held.items():
        binding.bind_ortvalue_input(name, value)
    for entry, value in zip(session.get_outputs(), results, strict=True):
        binding.bind_ortvalue_output(entry.name, value)

    def step() -> object:
        session.run_with_iobinding(binding)
        return held  # The binding does not keep its arrays alive.

    step()
    return {name: value.numpy() for name, value in zip(outputs, results, strict=True)}, step
