from pydantic import BaseModel, Field, SecretStr
from pydantic_settings import BaseSettings


class Database(BaseModel):
    host: str = "localhost"
    size: int = Field(4, ge=1, description="Connections.")


class Settings(
    BaseSettings,
    env_prefix="SHOP_",
    env_nested_delimiter="_",
    env_file=".env",
    cli_parse_args=True,
):
    db: Database = Database()
    token: SecretStr


settings = Settings()
token = settings.token.get_secret_value()
print(settings.db.host, settings.db.size, token)
