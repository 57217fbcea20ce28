"""Spells the amounts, years, dates, times, money and ordinals of an English text."""

import re
from collections.abc import Callable
from typing import NamedTuple

from .words import digit_by_digit, in_words, is_code

Match = re.Match[str]


class Currency(NamedTuple):
    unit: str
    units: str
    cent: str = ""
    cents: str = ""


CURRENCIES = {
    "$": Currency("dollar", "dollars", "cent", "cents"),
    "€": Currency("euro", "euros", "cent", "cents"),
    "£": Currency("pound", "pounds", "penny", "pence"),
    "₹": Currency("rupee", "rupees", "paisa", "paise"),
    "¥": Currency("yen", "yen"),
}
SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
# The singular and the plural. Units that are also words or initials, such as "in" and "m", are left alone.
UNITS = {
    "%": ("percent", "percent"),
    "¢": ("cent", "cents"),
    "°C": ("degree Celsius", "degrees Celsius"),
    "°F": ("degree Fahrenheit", "degrees Fahrenheit"),
    "°": ("degree", "degrees"),
    "km/h": ("kilometer per hour", "kilometers per hour"),
    "mph": ("mile per hour", "miles per hour"),
    "km": ("kilometer", "kilometers"),
    "cm": ("centimeter", "centimeters"),
    "mm": ("millimeter", "millimeters"),
    "ft": ("foot", "feet"),
    "kg": ("kilogram", "kilograms"),
    "mg": ("milligram", "milligrams"),
    "ml": ("milliliter", "milliliters"),
    "lbs": ("pound", "pounds"),
    "lb": ("pound", "pounds"),
    "oz": ("ounce", "ounces"),
    "MB": ("megabyte", "megabytes"),
    "GB": ("gigabyte", "gigabytes"),
}
MONTHS = (
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November",
    "December",
)  # fmt: skip
MONTHS_BY_START = {month[:3]: month for month in MONTHS}
FRACTION_SIGNS = {"½": (1, 2), "⅓": (1, 3), "⅔": (2, 3), "¼": (1, 4), "¾": (3, 4), "⅛": (1, 8)}
DENOMINATORS = {2: ("half", "halves"), 4: ("quarter", "quarters")}

# A number stands alone: MP3, v1.5 and 1.2.3 are names, which the model reads as it knows them.
START = r"(?<!\w)(?<!\d[.,:/])"
END = r"(?!\w|[.,:/]\d)"
AMOUNT = r"(?:\d{1,3}(?:,\d{3}){1,5}|\d+)(?:\.\d+)?"
YEAR = r"(?:1\d|20)\d\d"
DAY = r"(?:3[01]|[12]\d|0?[1-9])"
SUFFIX = "(?:st|nd|rd|th)"
MONTH = rf"(?:{'|'.join(MONTHS)}|Sept|{'|'.join(MONTHS_BY_START)})\b"
MONTH_WITH_STOP = rf"(?:(?:Jan|Feb|Mar|Apr|Aug|Sept?|Oct|Nov|Dec)\.(?= \d)|{MONTH})"
CURRENCY = f"[{''.join(CURRENCIES)}]"
COUNTRY = r"(?P<country>(?:US|HK|NZ)(?=\$))?"
SCALE = r"(?: (?P<scale>thousand|[mb]illion|trillion)|(?P<short_scale>bn|[kKmMB]))?"
UNIT = "|".join(map(re.escape, UNITS))
HALF_OF_DAY = r" ?(?:[ap]\.m\.|[AP]\.M\.|(?:[ap]m|[AP]M)\b)"
AFTER_SPACE = r"(?<![^\s(“\"‘])"  # or after an opening bracket or quote

ISO_DATE = re.compile(rf"{START}(?P<year>{YEAR})-(?P<month>0[1-9]|1[0-2])-(?P<day>{DAY}){END}")
SLASHED_DATE = re.compile(rf"{START}({DAY})/({DAY})/({YEAR}){END}")
# Without its area code, one that ends in 00 is more likely a range, such as 500-1000.
TELEPHONE_NUMBER = re.compile(rf"{START}(?:(?:(?:1-)?\d{{3}}-|\(\d{{3}}\) ?)\d{{3}}-|\d{{3}}-(?!\d\d00))\d{{4}}{END}")
MINUS_SIGN = re.compile(rf"{AFTER_SPACE}[-−](?={CURRENCY}?\d)")
RANGE_OF_MONEY = re.compile(rf"(?P<currency>{CURRENCY})(?P<low>{AMOUNT})[-–](?P=currency)?(?=\d)")
RANGE = re.compile(rf"{START}(?<![-–])(?P<low>{AMOUNT}(?::\d\d)?)[-–](?=\d)(?!\d+[-–]\d)")
LEADING_POINT = re.compile(rf"{AFTER_SPACE}\.(?=\d)")
NUMBER_SIGN = re.compile(r"(?<!\w)#(?=\d+\b)|(?<=[a-z] )No\. ?(?=\d)")
MONEY = re.compile(rf"(?<!\w){COUNTRY}(?P<currency>{CURRENCY}) ?(?P<amount>{AMOUNT}){SCALE}{END}")
MONEY_WITH_SIGN_LAST = re.compile(rf"{START}(?P<amount>{AMOUNT}){SCALE} ?(?P<currency>[€£])")
TIME_WITH_HALF_OF_DAY = re.compile(
    rf"{START}(?P<hour>1[0-2]|0?[1-9])(?:[:.](?P<minute>[0-5]\d))?(?P<half>{HALF_OF_DAY})"
)
TIME = re.compile(rf"{START}(?P<hour>2[0-3]|[01]?\d):(?P<minute>[0-5]\d){END}(?P<half>)")
DAY_AND_MONTH = re.compile(
    rf"(?P<article>\b[Tt]he )?{START}(?P<day>{DAY}){SUFFIX}? (?:of )?(?P<month>{MONTH_WITH_STOP})"
)
MONTH_AND_DAY = re.compile(rf"\b(?P<month>{MONTH_WITH_STOP}) (?P<day>{DAY}){SUFFIX}?{END}")
WITH_UNIT = re.compile(rf"{START}(?P<amount>{AMOUNT}) ?(?P<unit>{UNIT})(?![\w/])")
ORDINAL = re.compile(rf"{START}(\d{{1,3}}(?:,\d{{3}}){{1,4}}|\d{{1,15}})(?i:{SUFFIX})\b")
DECADE = re.compile(rf"(?:(?<!\w)')?{START}((?:1\d|20)?\d0)'?s\b")
FRACTION = re.compile(
    rf"{START}(?:(?P<whole>\d{{1,3}}) ?)?"
    rf"(?:(?P<sign>[{''.join(FRACTION_SIGNS)}])|(?<!\d)(?P<pair>[1-9]/(?:10|16|[2-8]))){END}"
)
SEPARATED = re.compile(rf"{START}\d+(?:[:/]\d+){{1,2}}{END}")
PLAIN_NUMBER = re.compile(rf"{START}{AMOUNT}{END}")


def spell_english(text: str) -> str:
    for pattern, spell in RULES:
        text = pattern.sub(spell, text)
    return text


def spell_units(text: str) -> str:
    """The text with its units in words, and its digits as they are."""
    return WITH_UNIT.sub(lambda match: f"{match['amount']} {_unit_name(match)}", text)


def _amount(written: str) -> str:
    whole, _, fraction = written.replace(",", "").partition(".")
    words = digit_by_digit(whole, "en") if is_code(whole) else in_words(int(whole), "en")
    return f"{words} point {digit_by_digit(fraction, 'en')}" if fraction else words


def _ordinal(written: str) -> str:
    return in_words(int(written.replace(",", "")), "en", "ORDINAL")


def _year(written: str) -> str:
    return in_words(int(written), "en", "YEAR")


def _year_or_amount(written: str) -> str:
    """Four digits without a comma are read in pairs, which also suits an amount such as 1500."""
    return _year(written) if re.fullmatch(YEAR, written) else _amount(written)


def _money(match: Match) -> str:
    currency = CURRENCIES[match["currency"]]
    if country := match.groupdict().get("country"):  # as in US$5
        currency = currency._replace(unit=f"{country} {currency.unit}", units=f"{country} {currency.units}")
    scale = match["scale"] or SCALES.get((match["short_scale"] or "").lower())
    if scale:
        return f"{_amount(match['amount'])} {scale} {currency.units}"
    whole, _, cents = match["amount"].partition(".")
    if len(cents) != 2 or not currency.cent:
        return _counted(match["amount"], currency.unit, currency.units)
    parts = []
    if whole != "0" or cents == "00":
        parts.append(_counted(whole, currency.unit, currency.units))
    if cents != "00":
        parts.append(_counted(cents.removeprefix("0"), currency.cent, currency.cents))
    return " and ".join(parts)


def _counted(amount: str, singular: str, plural: str) -> str:
    return f"{_amount(amount)} {singular if amount == '1' else plural}"


def _unit_name(match: Match) -> str:
    singular, plural = UNITS[match["unit"]]
    return singular if match["amount"] == "1" else plural


def _iso_date(match: Match) -> str:
    return f"{MONTHS[int(match['month']) - 1]} {_ordinal(match['day'])}, {_year(match['year'])}"


def _slashed_date(match: Match) -> str:
    """Countries disagree on whether the day or the month is first, so the numbers are read in their order."""
    return f"{_amount(match[1].lstrip('0'))} {_amount(match[2].lstrip('0'))} {_year(match[3])}"


def _month_and_day(match: Match) -> str:
    return f"{MONTHS_BY_START[match['month'][:3]]} {_ordinal(match['day'])}"


def _day_and_month(match: Match) -> str:
    return f"{match['article'] or 'the '}{_ordinal(match['day'])} of {MONTHS_BY_START[match['month'][:3]]}"


def _time(match: Match) -> str:
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    words = [in_words(hour, "en")]
    if minute:
        words.append(("oh " if minute < 10 else "") + in_words(minute, "en"))
    elif not match["half"]:
        words.append("o'clock" if 1 <= hour <= 12 else "hundred")
    if match["half"]:
        words.append(match["half"].strip())
    return " ".join(words)


def _decade(match: Match) -> str:
    words = _year_or_amount(match[1])
    return f"{words[:-1]}ies" if words.endswith("y") else f"{words}s"


def _fraction(numerator: int, denominator: int) -> str:
    ordinal = _ordinal(str(denominator))
    singular, plural = DENOMINATORS.get(denominator, (ordinal, f"{ordinal}s"))
    return _counted(str(numerator), singular, plural)


def _written_fraction(match: Match) -> str:
    numerator, denominator = FRACTION_SIGNS[match["sign"]] if match["sign"] else map(int, match["pair"].split("/"))
    if numerator >= denominator:
        return match[0]
    fraction = _fraction(numerator, denominator)
    if not match["whole"]:
        return fraction
    return f"{_amount(match['whole'])} and {re.sub('^one (?!e)', 'a ', fraction)}"


def _telephone_number(match: Match) -> str:
    return ", ".join(digit_by_digit(group, "en") for group in re.findall(r"\d+", match[0]))


def _separated(match: Match) -> str:
    """Numbers such as 24/7 and 3:16 are read one after the other."""
    return " ".join(map(_amount, re.findall(r"\d+", match[0])))


# In order: each rule sees only the digits that the rules before it have left.
RULES: tuple[tuple[re.Pattern[str], Callable[[Match], str] | str], ...] = (
    (ISO_DATE, _iso_date),
    (SLASHED_DATE, _slashed_date),
    (TELEPHONE_NUMBER, _telephone_number),
    (MINUS_SIGN, "minus "),
    (RANGE_OF_MONEY, r"\g<low> to \g<currency>"),
    (RANGE, r"\g<low> to "),
    (LEADING_POINT, "0."),
    (NUMBER_SIGN, "number "),
    (MONEY, _money),
    (MONEY_WITH_SIGN_LAST, _money),
    (TIME_WITH_HALF_OF_DAY, _time),
    (TIME, _time),
    (DAY_AND_MONTH, _day_and_month),
    (MONTH_AND_DAY, _month_and_day),
    (WITH_UNIT, lambda match: f"{_amount(match['amount'])} {_unit_name(match)}"),
    (ORDINAL, lambda match: _ordinal(match[1])),
    (DECADE, _decade),
    (FRACTION, _written_fraction),
    (SEPARATED, _separated),
    (PLAIN_NUMBER, lambda match: _year_or_amount(match[0])),
)
