"""Work on a Ray cluster. Ray is an extra, and slow to import, so it is loaded only when it is used."""

from collections.abc import Generator, Iterable
from importlib.util import find_spec

from specloom.core.advice import advice
from specloom.core.errors import missing_extra
from specloom.workers.work_spec import Item, Result, WorkSpec


def on_ray(
    spec: WorkSpec[Item, Result], items: Iterable[Item], workers: int | None, address: str
) -> Generator[Result, None, None]:
    from specloom.workers.cluster import on_cluster

    return on_cluster(spec, items, workers, address)


def ray_address(ray: str | bool | None) -> str:
    """Empty for threads."""
    if ray and not find_spec("ray"):
        raise missing_extra(advice("{ray}"), "ray")
    return "local" if ray is True else ray or ""
