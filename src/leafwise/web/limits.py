"""What one server will take on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    request_bytes: int = 128 * 2**20
    files: int = 100
    camera_pixels: int = 210_000_000
    """For JPEG and HEIC, which phones make at up to 200 megapixels."""
    other_pixels: int = 64_000_000
    """For PNG and the rest, of which a tiny file can unpack to gigabytes."""
    waiting: int = 64
    """Requests that are being received or worked on."""
    waiting_bytes: int = 512 * 2**20
    silent_seconds: float = 30
    """For an upload that stalls, so that a phone that walks out of range gives up its place."""
