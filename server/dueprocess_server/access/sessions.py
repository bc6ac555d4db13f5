"""The console's login cookie: the proof of a key and an expiry, signed. It is worth nothing once the key is revoked."""

import hmac
import time

COOKIE = "dueprocess_session"
SESSION_SECONDS = 12 * 3600


class Sessions:
    def __init__(self, signing_key: str) -> None:
        self._signing_key = signing_key.encode()

    def cookie(self, proof: str, seconds: int = SESSION_SECONDS) -> str:
        claim = f"{proof}.{int(time.time()) + seconds}"
        return f"{claim}.{self._signature(claim)}"

    def proof(self, cookie: str) -> str | None:
        """None if the cookie is not ours, or has expired."""
        claim, _, signature = cookie.rpartition(".")
        if not hmac.compare_digest(signature.encode(), self._signature(claim).encode()):
            return None
        proof, _, expiry = claim.partition(".")
        return proof if time.time() < int(expiry) else None

    def _signature(self, claim: str) -> str:
        return hmac.new(self._signing_key, claim.encode(), "sha256").hexdigest()
