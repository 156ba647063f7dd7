"""The spellings of column names, numbers and times. A cell that cannot be read becomes null."""

import re
import unicodedata

import polars as pl

MISSING = ["", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "\N{EN DASH}", "\N{EM DASH}"]
OTHER_MARK = {".": ",", ",": "."}
DIGIT_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
NAME_AND_UNIT = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]")
SECONDS_IN = {
    name: seconds
    for seconds, names in {
        1e-9: "ns nanoseconds",
        1e-6: "us \N{GREEK SMALL LETTER MU}s micros microseconds",
        1e-3: "ms msec millis milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "min mins minute minutes",
        3600.0: "h hr hour hours",
        86400.0: "d day days",
    }.items()
    for name in names.split()
}
DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%Y", "%d %b %Y")
CLOCKS = (" %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", "")


def plain_name(name: str) -> str:
    """The same for spellings that differ only in letter case, or in what parts their words."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).casefold().strip())


def split_unit(heading: str) -> tuple[str, str]:
    """`T1 (°C)` and `T1 [°C]` give `T1` and `°C`."""
    match = NAME_AND_UNIT.fullmatch(heading)
    return (match[1], match[2].strip()) if match else (heading, "")


def without_missing(cells: pl.Series) -> pl.Series:
    return cells.set(cells.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def as_numbers(cells: pl.Series, mark: str) -> pl.Series:
    """With `mark` as the decimal mark. The other mark, or a space, may part groups of three digits."""
    spacer = f"[{OTHER_MARK[mark]}{DIGIT_SPACERS}]"
    form = rf"^[+-]?(\d*|[1-9]\d{{0,2}}({spacer}\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?$"
    text = pl.first().str.replace_all("\N{MINUS SIGN}", "-", literal=True)
    value = text.str.replace_all(spacer, "").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return cells.to_frame().select(pl.when(text.str.contains(form) & value.is_finite()).then(value)).to_series()


def as_elapsed_seconds(cells: pl.Series) -> list[pl.Series]:
    """Dates or times of day, from the first: one reading for each format that fits the first cell."""
    text = cells.str.replace(r"(\d)(T|,? +)(\d+:)", "${1} ${3}").str.replace(r"(:\d\d),(\d)", "${1}.${2}")
    if is_time_of_day := bool(text.drop_nulls().head(1).str.contains(r"^\d+:").all()):
        text = "2000-01-01 " + text
    first, readings = text.drop_nulls().head(1), []
    for form in (date + clock for date in DATES for clock in CLOCKS):
        if not first.str.to_datetime(form, strict=False).has_nulls():
            ticks = text.str.to_datetime(form, time_unit="us", strict=False).dt.epoch("us")
            seconds = (ticks - ticks.drop_nulls()[0]) / 1e6
            if is_time_of_day:  # a step back of more than twelve hours is midnight
                seconds += 86400 * (seconds.forward_fill().diff() < -43200).fill_null(False).cum_sum().cast(pl.Int64)
            readings.append(seconds)
    return readings
