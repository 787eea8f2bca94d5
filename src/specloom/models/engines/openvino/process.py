"""The child that runs OpenVINO: it takes and cancels generations, and reports each token."""

import time
from pathlib import Path

from specloom.models.engines.child import Parent
from specloom.models.engines.openvino.scheduler import Generation, Scheduler

# Requests that were sent together arrive a moment apart.
GATHERING_SECONDS = 0.01


def main() -> None:
    parent = Parent()
    settings = parent.settings
    scheduler = Scheduler(Path(settings["folder"]), settings["window"], settings["sequences"])
    parent.send({"ready": True})
    while True:
        while scheduler.is_idle or not parent.inbox.empty():
            if "cancel" in (message := parent.inbox.get()):
                scheduler.cancel(message["cancel"])
            else:
                if scheduler.is_idle:
                    time.sleep(GATHERING_SECONDS)
                scheduler.add(Generation(prompt=tuple(message.pop("prompt")), **message))
        parent.send({"tokens": [*scheduler.step()]})


if __name__ == "__main__":
    main()
