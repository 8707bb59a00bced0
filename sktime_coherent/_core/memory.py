"""The refusal of requests that would not fit in memory."""


def require_memory(n_bytes: float, limit_gb: float, request: str, advice: str) -> None:
    """Refuse a `request`, worded in the plural, that needs more than the limit. `advice` is the way out."""
    if n_bytes > 1e9 * limit_gb:
        raise ValueError(
            f"{request} need about {n_bytes / 1e9:,.1f} GB of memory, and the limit is {limit_gb:g} GB. "
            f"{advice}, or raise the limit with set_config(max_gb=...)."
        )
