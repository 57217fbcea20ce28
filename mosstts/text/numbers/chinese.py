"""Spells the amounts, years, dates, times, money and ordinals of a Chinese text."""

import re
from collections.abc import Callable

from .words import digit_by_digit, in_words, is_code

Match = re.Match[str]

PLAIN_FORMS = str.maketrans("０１２３４５６７８９％￥＄", "0123456789%¥$")
CURRENCIES = {"¥": "元", "$": "美元", "€": "欧元", "£": "英镑"}
UNITS = {
    "℃": "摄氏度", "°C": "摄氏度", "°": "度", "km": "公里", "cm": "厘米", "mm": "毫米", "m": "米", "kg": "千克",
    "mg": "毫克", "g": "克", "ml": "毫升",
}  # fmt: skip
SHARES = {"%": "百分之", "‰": "千分之"}
# Before these, 2 counts things and is 两. Before 月, 号, 楼 and the like it names one, and is 二.
MEASURE_WORDS = (
    "[个個位名人只隻条條张張本件次遍种種天周岁歲点點倍份块塊元米斤吨克辆輛台家座间間杯瓶碗双雙对對句首篇封把颗棵匹头頭场場"
    "秒千万萬亿億]|年(?![级級])|小[时時]|分[钟鐘]|公[里斤]|美元|欧元|英镑|[厘毫]米|毫[克升]"
)

# A number stands alone: MP3, v1.5 and the pinyin ni3 are left as they are.
START = r"(?<![A-Za-zü\d])(?<!\d\.)"
END = r"(?!\.?\d)"
AMOUNT = r"(?:\d{1,3}(?:,\d{3}){1,5}|\d+)(?:\.\d+)?"
DASH = "[-–—~～]"
UNIT = "|".join(UNITS)

DATE = re.compile(rf"{START}(\d{{4}})([-/.])(1[0-2]|0?[1-9])\2(3[01]|[12]\d|0?[1-9]){END}[日号]?")
# Other numbers of years, such as 5000年, are lengths of time.
YEAR = re.compile(rf"{START}(?:1\d|20)\d\d(?= ?年|[至到]\d{{4}} ?年)")
LEADING_ZERO = re.compile(rf"{START}0(?=[1-9] ?[月日号號])")
TIME = re.compile(rf"{START}(2[0-4]|[01]?\d)[:：]([0-5]\d)(?:[:：]([0-5]\d))?{END}分?")
SCORE = re.compile(r"(?<=\d)[:：](?=\d)")
TELEPHONE_NUMBER = re.compile(rf"{START}(?:1[3-9]\d{{9}}|0\d{{2,3}}-\d{{7,8}}|\d{{3,4}}-\d{{3,4}}-\d{{4}}){END}")
DIALLED_NUMBER = re.compile(r"(?:(?<=拨打|撥打|电话|電話|号码|號碼|编号|編號|邮编|郵編)[是为：: ]?)\d{3,}(?![\d个次])")
RANGE = re.compile(rf"(?<=[\d%℃年月日]){DASH}(?=\d)")
MINUS_SIGN = re.compile(rf"(?<![A-Za-z\d-])[-−](?={AMOUNT}(?P<degrees> ?[℃°度])?)")
MONEY = re.compile(rf"(?P<currency>[{''.join(CURRENCIES)}]) ?(?P<amount>{AMOUNT})(?P<scale>[万萬亿億]*)元?")
SHARE = re.compile(rf"{START}(?P<amount>{AMOUNT}(?:到{AMOUNT})?) ?(?P<sign>[%‰])")
FRACTION = re.compile(rf"{START}(?<!/)(\d{{1,3}})/(\d{{1,4}}){END}(?!/)")
WITH_UNIT = re.compile(rf"{START}({AMOUNT}) ?({UNIT})(?![A-Za-z/])")
COUNTING_TWO = re.compile(rf"{START}(?<![第之])(?<!第 )2(?= ?(?:{MEASURE_WORDS}))")
PLAIN_NUMBER = re.compile(rf"{START}{AMOUNT}{END}")
TWO_BEFORE_SCALE = re.compile("^二(?=[千万亿])|(?<=[万亿])二(?=千)")


def spell_chinese(text: str) -> str:
    text = text.translate(PLAIN_FORMS)
    for pattern, spell in RULES:
        text = pattern.sub(spell, text)
    return text


def _digits(digits: str) -> str:
    return digit_by_digit(digits, "zh", "")


def _amount(written: str) -> str:
    whole, _, fraction = written.replace(",", "").partition(".")
    words = _digits(whole) if is_code(whole) else TWO_BEFORE_SCALE.sub("两", in_words(int(whole), "zh"))
    return f"{words}点{_digits(fraction)}" if fraction else words


def _time(match: Match) -> str:
    hour, minute, second = (int(part or 0) for part in match.groups())
    words = ("两" if hour == 2 else in_words(hour, "zh")) + "点"
    if minute or second:
        words += ("零" if 0 < minute < 10 else "") + in_words(minute, "zh") + "分"
    if second:
        words += in_words(second, "zh") + "秒"
    return words


def _dialled(match: Match) -> str:
    """In a number that is dialled, 1 is 幺."""
    return re.sub(r"\d+", lambda digits: _digits(digits[0]).replace("一", "幺"), match[0].replace("-", "，"))


def _money(match: Match) -> str:
    amount = match["amount"]
    if "." in amount:
        amount = amount.rstrip("0").rstrip(".")
    return amount + match["scale"] + CURRENCIES[match["currency"]]


# In order: each rule sees only the digits that the rules before it have left.
RULES: tuple[tuple[re.Pattern[str], Callable[[Match], str] | str], ...] = (
    (DATE, r"\1年\3月\4日"),
    (TELEPHONE_NUMBER, _dialled),
    (DIALLED_NUMBER, _dialled),
    (RANGE, "到"),
    (YEAR, lambda match: _digits(match[0])),
    (LEADING_ZERO, ""),
    (TIME, _time),
    (SCORE, "比"),
    (MINUS_SIGN, lambda match: "零下" if match["degrees"] else "负"),
    (MONEY, _money),
    (SHARE, lambda match: SHARES[match["sign"]] + match["amount"]),
    (FRACTION, r"\2分之\1"),
    (WITH_UNIT, lambda match: match[1] + UNITS[match[2]]),
    (COUNTING_TWO, "两"),
    (PLAIN_NUMBER, lambda match: _amount(match[0])),
)
