"""Groups of settings as flags."""

from typing import Annotated

from cyclopts import Parameter

from specloom.config import (
    JudgeSettings,
    ModelSettings,
    SandboxSettings,
    Section,
    Settings,
    StrategySettings,
    load_settings,
)

ModelFlags = Annotated[ModelSettings | None, Parameter(name="*", group="Model")]
StrategyFlags = Annotated[StrategySettings | None, Parameter(name="*", group="Strategy and budget")]
JudgeFlags = Annotated[JudgeSettings | None, Parameter(name="*", group="Judging")]
SandboxFlags = Annotated[SandboxSettings | None, Parameter(name="*", group="Sandbox")]
JsonFlag = Annotated[bool, Parameter(name="--json", help="Print one JSON object.")]
SuiteArgument = Annotated[
    str, Parameter(help="A suite's name (starter, humaneval, mbpp, mtpb, ...) or path.")
]


def settings_from(*sections: Section | None, **others: object) -> Settings:
    given = {
        name: value
        for each in sections
        if each
        for name, value in each.model_dump(exclude_unset=True).items()
    }
    return load_settings({**given, **others})
