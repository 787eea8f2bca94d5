"""The training libraries, imported with their own output turned off."""

from specloom.core.errors import missing_extra

try:
    import accelerate
    import datasets
    import peft
    import psutil
    import torch
    import transformers
    import trl
except ImportError as error:
    raise missing_extra("Training", "train") from error

for library in (datasets, transformers):
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()

__all__ = ["accelerate", "datasets", "peft", "psutil", "torch", "transformers", "trl"]
