"""A throwaway token issuer. Its key lives only in this process."""

import time
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm


class Issuer:
    def __init__(self, url: str = "https://auth.example.com", audience: str = "https://mcp.example.com/mcp") -> None:
        self.url = url
        self.audience = audience
        self._key = rsa.generate_private_key(public_exponent=65537, key_size=2048)

    @property
    def jwks(self) -> dict[str, Any]:
        key = RSAAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        return {"keys": [{**key, "kid": "throwaway", "alg": "RS256"}]}

    def token(self, subject: str | None = None, **claims: Any) -> str:
        """A token that is valid for a day. `claims` add to or replace the usual ones, and None removes one."""
        usual = {"iss": self.url, "sub": subject, "aud": self.audience, "exp": int(time.time()) + 86400}
        payload = {name: value for name, value in {**usual, **claims}.items() if value is not None}
        return jwt.encode(payload, self._key, algorithm="RS256", headers={"kid": "throwaway"})
