import glowcfg
from glowcfg import REQUIRED, flag


class Database(glowcfg.Group):
    host: str = "localhost"
    size: int = flag(4, "Connections.", minimum=1)


class Settings(glowcfg.Config):
    db: Database
    token: str = flag(REQUIRED, "The key.", secret=True)


settings, _ = glowcfg.parse(
    Settings,
    env_prefix="SHOP_",
    env_file=".env",
)
print(settings.db.host, settings.db.size, settings.token)
