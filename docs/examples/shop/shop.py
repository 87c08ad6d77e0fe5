import dataclasses
from datetime import timedelta
from typing import Any, Literal

import glowcfg
from glowcfg import flag


@dataclasses.dataclass
class Replica:
    host: str
    weight: float = 1.0
    password: str = flag("", "The replica's password.", secret=True)


class Pool(glowcfg.Group):
    size: int = flag(4, "Connections.", minimum=1)
    timeout: timedelta = flag(timedelta(seconds=30), "How long to wait.")


class Database(glowcfg.Group):
    pool: Pool
    replicas: list[Replica] = flag([], "Where to read from.")
    labels: dict[str, str] = flag({}, "Sent with each query.")
    port: int = 5432


class Settings(glowcfg.Config, conf="conf"):
    db: Database
    devices: int | list[int] | Literal["auto"] = flag("auto", "Where to run.")
    model: Any = flag({}, "Any subtree.")


@glowcfg.main(Settings)
def main(settings: Settings) -> None:
    print(settings.db.pool.size, "connections to", [replica.host for replica in settings.db.replicas])


if __name__ == "__main__":
    main()
