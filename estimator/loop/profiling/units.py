"""How the report writes times, shares and counts."""


def duration(secs: float) -> str:
    """A time with about three digits, such as "312 µs", "22.5 ms" or "1.50 h"."""
    units = [("h", 3600, 3600), ("min", 60, 120), ("s", 1, 0.9995), ("ms", 1e-3, 0.9995e-3)]
    for unit, size, least in units:
        if secs >= least:
            value = secs / size
            return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f} {unit}"
    return f"{max(secs, 0) * 1e6:.0f} µs"


def percent(share: float) -> str:
    return "<1%" if share < 0.005 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
