"""From the value of `--strategy` to its stages."""

from collections.abc import Sequence
from dataclasses import dataclass

from specloom.core.advice import advice
from specloom.core.draft import Draft
from specloom.core.errors import InputError, SpecloomError
from specloom.runtime.budget import BudgetSpentError
from specloom.runtime.context import Context
from specloom.strategies.built_in import Skip, stages_of
from specloom.strategies.shared.asking import Stage
from specloom.strategies.shared.running import checked_draft, name_of
from specloom.system.plugins.faults import blamed_on, described
from specloom.system.plugins.installed import STRATEGIES
from specloom.system.plugins.named import resolve


@dataclass(frozen=True)
class Strategy:
    name: str
    # As their author listed them.
    stages: Sequence[Stage]
    # Who answers for an exception in a stage. With nobody, it is raised as it is.
    culprit: str = ""

    def guarded_stages(self) -> list[Stage]:
        return [_guarded(stage, self.culprit) if self.culprit else stage for stage in self.stages]


def strategy_named(name: str, skip: Skip) -> Strategy:
    if name in STRATEGIES.built_in:
        return Strategy(name, stages_of(name, skip))
    if skip:
        raise InputError(
            advice("{skip} applies only to built-in strategies.") + f" Give {name} a shorter list."
        )
    if ":" in name:
        culprit, found = f"strategy {name}", resolve(name)
    elif plugin := STRATEGIES.plugin_named(name):
        name, culprit, found = plugin.name, str(plugin), plugin.load()
    else:
        # The settings were checked, but on another machine if this is a Ray worker.
        raise InputError(f"The strategy {name} is not installed everywhere. Install it on each node.")
    return Strategy(name, _checked(found, culprit), culprit)


def strategy_of(stages: Sequence[Stage]) -> Strategy:
    """For a list that was passed from Python, where the caller would rather have its own exceptions."""
    checked = _checked(stages, "strategy")
    return Strategy("custom:" + "+".join(map(name_of, checked)), checked)


def _checked(found: object, culprit: str) -> Sequence[Stage]:
    if isinstance(found, list | tuple) and found and all(map(callable, found)):
        return found
    if callable(found):
        raise InputError(
            f"The {culprit} is one function, not a list of stages."
            f" If it is a stage, give a list that holds it: [{name_of(found)}]."
        )
    fault = f"is {described(found)}"
    if isinstance(found, list | tuple):
        fault = next((f"holds {described(item)}" for item in found if not callable(item)), "is empty")
    raise InputError(
        f"The {culprit} {fault}. It must be a list of stages, each a function of (draft, context)."
    )


def _guarded(stage: Stage, culprit: str) -> Stage:
    if str(getattr(stage, "__module__", "")).partition(".")[0] == "specloom":
        return stage

    def guarded(draft: Draft, context: Context) -> Draft:
        with blamed_on(
            f"The stage {name_of(stage)} of the {culprit}", expected=(SpecloomError, BudgetSpentError)
        ):
            return checked_draft(stage(draft, context), f"{name_of(stage)} of the {culprit}")

    guarded.__name__ = name_of(stage)
    return guarded
