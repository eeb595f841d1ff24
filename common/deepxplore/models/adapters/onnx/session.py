"""Opens sessions of ONNX Runtime."""

from pathlib import Path
from typing import Any

import onnxruntime

from ....core.devices import Device

CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def providers(device: str | Device) -> dict[str, dict[str, str]]:
    """Execution providers with their options, the preferred one first."""
    allowed = (device.kind if isinstance(device, Device) else device) != "cpu"
    if allowed and CUDA in onnxruntime.get_available_providers():
        # TF32's error would be as large as the gate's margin.
        return {CUDA: {"use_tf32": "0"}, _CPU: {}}
    return {_CPU: {}}


def open_session(
    model: Path | bytes, device: str | Device = "cpu", *, as_written: bool = False
) -> Any:
    """`as_written` keeps the runtime's shortcuts on integers from adding errors of their own."""
    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    # Idle threads of one session would spin on the cores that the next model needs.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if as_written:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        settings.add_session_config_entry("session.disable_quant_qdq", "1")
        # Without VNNI, sums of 8-bit products saturate.
        settings.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, settings, [*providers(device).items()])
    session.disable_fallback()  # One bad input must not move it to the CPU for good.
    return session
