import hashlib
import hmac
import os
from datetime import UTC, datetime, timedelta
from typing import Annotated

import jwt
from fastapi import Depends, HTTPException
from fastapi.security import OAuth2PasswordBearer
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from helpdesk.config import get_settings
from helpdesk.models import User, get_session

bearer = OAuth2PasswordBearer(tokenUrl="token")
Database = Annotated[AsyncSession, Depends(get_session)]


def hash_password(password, salt=None):
    salt = salt or os.urandom(8).hex()
    digest = hashlib.pbkdf2_hmac("sha256", password.encode(), salt.encode(), 1000)
    return f"{salt}${digest.hex()}"


def verify_password(password, hashed):
    return hmac.compare_digest(hash_password(password, hashed.partition("$")[0]), hashed)


def create_token(user):
    claims = {"sub": user.username, "exp": datetime.now(UTC) + timedelta(minutes=30)}
    return jwt.encode(claims, get_settings().jwt_secret.get_secret_value(), algorithm="HS256")


async def current_user(token: Annotated[str, Depends(bearer)], session: Database):
    try:
        secret = get_settings().jwt_secret.get_secret_value()
        claims = jwt.decode(token, secret, algorithms=["HS256"])
    except jwt.InvalidTokenError as error:
        raise HTTPException(401, "Invalid token") from error
    user = await session.scalar(select(User).where(User.username == claims["sub"]))
    if user is None:
        raise HTTPException(401, "Unknown user")
    return user
