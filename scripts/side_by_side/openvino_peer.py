"""OpenVINO, for ONNX models."""

import os
import sys

from case import Arrays, Case
from timing import Step

# OpenVINO's converter reports to an analytics service when it is imported. The runtime does without it.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
import openvino  # noqa: E402


def latency(case: Case) -> tuple[Arrays, Step]:
    """Fixed shapes, every core, and f32: left to itself, OpenVINO computes in bf16 where the processor has it."""
    core, values = openvino.Core(), case.values()
    model = core.read_model(case.graph)
    model.reshape({name: list(x.shape) for name, x in values.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": len(os.sched_getaffinity(0)),
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    results = {name: x for output, x in request.infer(dict(values)).items() for name in output.get_names()}
    return results, lambda: request.infer(share_outputs=True)
