"""Hooks the checks of signatures and passwords, and the functions that make new tokens.

A recording holds no key, signature or password, so a replay cannot repeat such a check. Its verdict
is recorded as a clock's value is, and served again. Everything around it runs: a token is parsed,
and its claims and its age are tested, by the recorded clock.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import FrameType, ModuleType
from typing import Any

from playhead.boundary import callers
from playhead.boundary.entropy import in_place
from playhead.boundary.entropy.builtin_hooks import StandIn, keep_originals_picklable
from playhead.boundary.patches import Patches
from playhead.boundary.scope import MutedScope, active_node, inside

# The functions of each module that return a verdict. A version may lack some of them.
CHECKS = {
    "jwt.algorithms": tuple(
        f"{name}Algorithm.verify" for name in ("HMAC", "RSA", "RSAPSS", "EC", "OKP")
    ),
    "jose.jws": ("_sig_matches_keys",),
    "django.contrib.auth.hashers": ("verify_password",),
    "werkzeug.security": ("check_password_hash",),
    "bcrypt": ("checkpw",),
    "passlib.context": ("CryptContext.verify",),
    "pwdlib": ("PasswordHash.verify",),
}
# The functions of each module whose result is a secret, if it is long enough to be one.
GENERATORS = {
    "secrets": ("token_hex", "token_urlsafe"),
    "django.utils.crypto": ("get_random_string",),
    "django.middleware.csrf": ("_mask_cipher_secret",),
}
_SHORTEST_TOKEN = 22

# These authenticate a server that they have really connected to, which no recording may vouch for.
_CLIENTS = frozenset({"asyncpg", "paramiko", "pymongo", "scramp", "urllib3"})
_CODE = (callers.CodeOrigin.APPLICATION, callers.CodeOrigin.LIBRARY)


def install_for_hmac(patches: Patches, hmac: ModuleType) -> None:
    """Hook `compare_digest`, with which applications and most libraries test a signature."""
    original = hmac.compare_digest

    def compare_digest(*args: Any, **kwargs: Any) -> Any:
        node = active_node()
        if node is None or not (node.executes and patches.active):
            return original(*args, **kwargs)
        if (function := _checking_function(sys._getframe().f_back)) is None:
            return original(*args, **kwargs)
        return node.verdict("compare_digest", function, partial(original, *args, **kwargs))

    keep_originals_picklable()
    hook = StandIn(original, compare_digest)
    patches.rebind({id(original): hook}, lambda module: not module.startswith("playhead"))
    # A module that is imported from now on may keep the hook, and must then be unhooked too.
    patches.on_undo(lambda: Patches().rebind({id(hook): original}, lambda _: True))


def _checking_function(frame: FrameType | None) -> str | None:
    if frame is not None and frame.f_globals.get("__name__") == "django.utils.crypto":
        frame = frame.f_back
    if frame is None or callers.origin_of(frame) not in _CODE:
        return None
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return None if package in _CLIENTS else callers.function_name(frame)


def install_for_checks(patches: Patches, module: ModuleType) -> None:
    library = module.__name__.partition(".")[0]
    for path in CHECKS[module.__name__]:
        _hook(patches, module, path, partial(_check, path, library))


def _check(name: str, library: str, original: Callable[..., Any]) -> Callable[..., Any]:
    def check(*args: Any, **kwargs: Any) -> Any:
        node = active_node()
        if node is None or not node.executes:
            return original(*args, **kwargs)

        def real() -> Any:
            with inside(MutedScope(node)):  # A replay skips it, and so any check inside it.
                return original(*args, **kwargs)

        return node.verdict(name, library, real)

    return check


def install_for_argon2(patches: Patches, argon2: ModuleType) -> None:
    """Hook argon2-cffi, which raises in place of returning False."""
    mismatch = argon2.exceptions.VerifyMismatchError

    @patches.around(argon2.PasswordHasher, "verify")
    def verify(original: Any, *args: Any, **kwargs: Any) -> Any:
        errors: list[Exception] = []

        def matches() -> Any:
            try:
                return original(*args, **kwargs)
            except mismatch as error:
                errors.append(error)
                return False

        if verdict := _check("PasswordHasher.verify", "argon2", matches)():
            return verdict
        raise errors.pop() if errors else mismatch("The password does not match the supplied hash")


def install_for_tokens(patches: Patches, module: ModuleType) -> None:
    for path in GENERATORS[module.__name__]:
        _hook(patches, module, path, partial(_generator, module.__name__ == "secrets"))


def _generator(is_general: bool, original: Callable[..., Any]) -> Callable[..., Any]:
    """`is_general` says that libraries use the function for names and ids as well."""

    def generate(*args: Any, **kwargs: Any) -> Any:
        token = original(*args, **kwargs)
        node = active_node()
        if node is None or not node.executes or len(token) < _SHORTEST_TOKEN:
            return token
        if not is_general or callers.is_called_by_the_application():
            node.made_secret(token)
        return token

    return generate


def _hook(patches: Patches, module: ModuleType, path: str, make: Callable[..., Any]) -> None:
    class_name, _, name = path.rpartition(".")
    owner = getattr(module, class_name, None) if class_name else module
    function = vars(owner).get(name) if owner is not None else None
    if function is None:
        return
    if class_name or not hasattr(function, "__code__"):
        hooked = make(function)
        patches.around(owner, name)(lambda _, *args, **kwargs: hooked(*args, **kwargs))
    else:
        in_place.hook(patches, function, make)  # Other modules have imported it by name.
