"""Reads the admin endpoints of local processes."""

import urllib.request

# A proxy named in the environment must not see loopback requests.
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url: str) -> str:
    with _direct.open(url, timeout=30) as response:
        return response.read().decode()


def is_ok(url: str) -> bool:
    try:
        get(url)
    except OSError:
        return False
    return True
