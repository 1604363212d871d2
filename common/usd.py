"""Money is a Decimal in code, whole picodollars in the database, and a decimal string in JSON."""

from contextlib import suppress
from decimal import ROUND_CEILING, Context, Decimal, InvalidOperation

from .errors import InputError

PICO_PER_USD = 10**12
# A signed 64-bit column holds US$ 9.2 million, which leaves room for overruns above this.
MAX_BUDGET_USD = Decimal(1_000_000)

_EXACT = Context(prec=60, rounding=ROUND_CEILING)


def to_pico(usd: Decimal | str) -> int:
    """Round up, so that the ledger never records less than was billed."""
    return int(Decimal(usd).scaleb(12, _EXACT).to_integral_value(ROUND_CEILING))


def usd_text(pico: int) -> str:
    """The exact amount, with no exponent and no trailing zeros."""
    whole, fraction = divmod(abs(pico), PICO_PER_USD)
    return ("-" if pico < 0 else "") + f"{whole}.{fraction:012d}".rstrip("0").rstrip(".")


def rounded_up(usd: str) -> str:
    """To three figures, for estimates and upper bounds."""
    return f"{Context(prec=3, rounding=ROUND_CEILING).plus(Decimal(usd)).normalize():f}"


def parse_amount(name: str, given: object) -> int | None:
    """US dollars as the user gave them for this flag or argument, in picodollars."""
    if given is None:
        return None
    with suppress(InvalidOperation):
        usd = Decimal(str(given).strip().removeprefix("US").removeprefix("$"))
        if 0 <= usd <= MAX_BUDGET_USD:
            return to_pico(usd)
    raise InputError(f"{name} must be US dollars from 0 to {MAX_BUDGET_USD:,}, such as 12.50, not {given!r}.")


def dollars(amount: str | None) -> str:
    """Cents from US$ 1 up, and below that three figures, so that a small cost never shows as 0."""
    if amount is None:
        return "unknown"
    usd = Decimal(amount)
    if not usd:
        return "0"
    return f"{usd:,.{2 if abs(usd) >= 1 else max(2, min(2 - usd.adjusted(), -int(usd.as_tuple().exponent)))}f}"


def fine_dollars(amount: str | None) -> str:
    """Four decimal places, and more where it takes them to show two digits."""
    if amount is None:
        return "-"
    exact = Decimal(amount)
    return f"{exact:,.{max(4, 1 - exact.adjusted())}f}" if exact else "0"
