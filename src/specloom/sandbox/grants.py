"""What the user lets a project's tests have, beyond what the sandbox gives to any program."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from specloom.core.digest import digest
from specloom.system.files import PRIVATE_FILE, writing_to
from specloom.system.secrets.granted import HiddenValues
from specloom.system.settings import open_cache_home


@dataclass(frozen=True)
class Grants:
    """The values of `--env`, `--expose` and `--connect`, once they are checked. Paths are absolute."""

    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    # Each path that the tests may read, and the file or folder that it really leads to.
    exposed: tuple[tuple[str, str], ...] = ()
    ports: tuple[int, ...] = ()
    # The real paths of Unix sockets.
    sockets: tuple[str, ...] = ()
    # What must not leave the sandbox.
    hidden: HiddenValues | None = None

    def __bool__(self) -> bool:
        return bool(self.variables or self.exposed or self.servers)

    @property
    def servers(self) -> tuple[int | str, ...]:
        return (*self.ports, *self.sockets)

    @property
    def hidden_values(self) -> tuple[str, ...]:
        return self.hidden.values if self.hidden else ()

    def for_worker(self) -> dict[str, object]:
        """What a worker needs as it starts. That is on its command line, so it holds no value."""
        return {"exposed": self.exposed, "ports": self.ports, "sockets": self.sockets}

    @contextmanager
    def taking_turns(self) -> Iterator[None]:
        """Wait until no other job uses these servers, of this command or of another of the user's."""
        with ExitStack() as stack:
            # Always in one order, so that no two jobs wait for each other.
            for name in sorted(map(digest, self.servers)):
                from filelock import FileLock

                lock = open_cache_home() / "locks" / name
                with writing_to(lock):
                    lock.parent.mkdir(exist_ok=True)
                    stack.enter_context(FileLock(lock, mode=PRIVATE_FILE))
            yield
