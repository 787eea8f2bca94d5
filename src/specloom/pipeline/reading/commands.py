"""Choosing how a request is read."""

from specloom.pipeline.callbacks import Agrees
from specloom.pipeline.reading.change import read_change
from specloom.pipeline.reading.check import read_check, read_lone_code
from specloom.pipeline.reading.definition import read_definition
from specloom.pipeline.reading.whole_module import read_whole_module
from specloom.pipeline.request import UserRequest, Work
from specloom.project.attachments import checked_attachments
from specloom.system.settings import Settings


def read_request(request: UserRequest, settings: Settings, agrees: Agrees) -> Work:
    """Raises `InputError` for an unusable request. `agrees` is asked before a file is lost."""
    checked_attachments(request.read)
    if request.command == "check":
        return read_lone_code(request) if request.code else read_check(request, settings, agrees)
    if request.command == "solve":
        return read_whole_module(request, agrees) or read_definition(request, settings, agrees)
    return read_change(request)
