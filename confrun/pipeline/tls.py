"""Importing this keeps one broken TLS connection from breaking the others of its thread.

From OpenSSL 3.4 on, a broken pipe stays in the thread's queue of errors, and Python then blames it
on healthy sockets (CPython's gh-148594). One worker that ended would cut off all the rest.
"""

import ssl
from contextlib import suppress


def _clear_errors() -> None:
    """Python has no call for this, but does it whenever it refuses a list of ciphers."""
    with suppress(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none of them")


class _Socket(ssl.SSLSocket):
    def close(self) -> None:
        super().close()
        _clear_errors()


ssl.SSLContext.sslsocket_class = _Socket
