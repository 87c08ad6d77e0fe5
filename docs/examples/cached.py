import glowcfg
from glowcfg import flag


class Cache(glowcfg.Group):
    enabled: bool = flag(False, "Whether to keep results.")
    size: int = flag(100, "How many to keep.", needs="cache.enabled")


class Settings(glowcfg.Config):
    cache: Cache
    retries: int = flag(3, "How often to try again.")


@glowcfg.main(Settings)
def main(settings: Settings) -> None:
    print("keeping", settings.cache.size if settings.cache.enabled else 0, "results")


if __name__ == "__main__":
    main()
