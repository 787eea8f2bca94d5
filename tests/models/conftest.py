import pytest

from specloom.core.errors import ModelRefusedError
from specloom.core.ports import no_progress
from specloom.models.engines import hub

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def tiny_gguf(tmp_path_factory):
    """Really downloaded and converted, once a test run."""
    try:
        return hub.from_hub(TINY, tmp_path_factory.mktemp("models"), no_progress)
    except ModelRefusedError as error:
        pytest.skip(f"needs the hub: {error}")
