"""A gateway whose proxy has room for nine small calls, takes streams of 32 MiB, and waits a second for a reader."""

from envhost_gateway import limits

if __name__ == "__main__":
    limits.PROXIED_BYTES_AT_ONCE = 9 * limits.PROXIED_MIN_BYTES
    limits.PROXIED_STREAM_BYTES = 32 << 20
    limits.PROXIED_UNREAD_S = 1.0
    from envhost_gateway.__main__ import main

    main()
