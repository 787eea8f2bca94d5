"""The one place that imports OpenVINO, because it must first be kept from reporting usage."""

import sys

# `import openvino` imports its model converter, which sends the report. It does without one that is absent.
sys.modules.update(dict.fromkeys(("openvino.tools.ovc", "openvino_telemetry")))  # type: ignore[arg-type]

import openvino as ov
import openvino.opset13 as ops
from openvino._offline_transformations import paged_attention_transformation

__all__ = ["ops", "ov", "paged_attention_transformation"]
