"""An exception as data, taken where it was caught. Decisions read this, and never its message."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Raised:
    """The code under test could forge any of it, so no grade depends on it."""

    # The name of its class.
    kind: str
    # Its class and that class's bases. All but the builtins have their module in front.
    classes: tuple[str, ...] = ()
    # By a `raise` or an `assert` in the program, or under pytest in any of the project's files.
    on_purpose: bool = False
    # A NotImplementedError from a function that could do nothing else.
    by_stub: bool = False
    # What a NameError, an AttributeError or a `from` import didn't find.
    name: str = ""
    # A NameError in a test's own code, while none of the program's was running.
    by_test: bool = False
    # An ImportError's.
    module: str = ""
    # The function that a call's arguments didn't fit, or the entry point that the program lacks.
    miscalled: str = ""
    # An OSError's.
    errno: int | None = None
    filename: str = ""
    # The environment variable that wasn't set.
    variable: str = ""
    # The plug-in of pytest that raised it, as pytest-django does to keep a test from the database.
    plugin: str = ""
    # What it was raised from, or while handling, or groups, at any depth.
    causes: tuple["Raised", ...] = ()

    def is_a(self, *classes: type[BaseException] | str) -> bool:
        """By builtin class, or by full name."""
        return any((each if isinstance(each, str) else each.__name__) in self.classes for each in classes)

    @property
    def chain(self) -> tuple["Raised", ...]:
        return (self, *self.causes)

    @property
    def stopped_at_stub(self) -> bool:
        return any(each.by_stub for each in self.chain)

    @property
    def missing_module(self) -> str:
        return next((each.module for each in self.chain if each.is_a(ModuleNotFoundError)), "")

    @property
    def missing_package(self) -> str:
        return self.missing_module.partition(".")[0]

    @property
    def uninstalled_package(self) -> str:
        """The package that isn't there at all. A dotted name is a wrong guess inside one that is."""
        return "" if "." in self.missing_module else self.missing_module
