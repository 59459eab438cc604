from functools import lru_cache

from pydantic import PostgresDsn, RedisDsn, SecretStr
from pydantic_settings import BaseSettings


class Settings(BaseSettings):
    database_url: PostgresDsn
    redis_url: RedisDsn
    jwt_secret: SecretStr
    moderation_url: str
    chat_model: str = "gpt-4o"
    messages_per_minute: int = 600

    def database_url_for(self, driver):
        return str(self.database_url).replace("postgresql:", f"postgresql+{driver}:", 1)


@lru_cache
def get_settings():
    return Settings()
