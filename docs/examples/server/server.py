import glowcfg
from glowcfg import REQUIRED, Config, Group, flag


class Database(Group):
    """Where the data is."""

    host: str = flag("localhost", "The database's host.")
    password: str = flag(REQUIRED, "The database's password.", secret=True)


class Settings(Config, conf="conf"):
    db: Database
    port: int = flag(8080, "The port to listen on.", minimum=1, maximum=65535)


@glowcfg.main(Settings)
def main(settings: Settings, *folders: str) -> None:
    """Serves some folders."""
    print(f"serving {list(folders)} on port {settings.port}, with data from {settings.db.host}")


if __name__ == "__main__":
    main()
