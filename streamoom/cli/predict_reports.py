"""Writes the summary of `predict` for a terminal."""

from streamoom._core.text import escaped
from streamoom.cli.reading.source import Source
from streamoom.cli.settings import Settings
from streamoom.cli.terminal import Report, columns, counted, heading, quoted, title_of

SHOWN_BEFORE = {"character": 32, "word": 5}
_LEAST_FOR_TENTHS = 100


def as_text(report: Report, source: Source) -> str:
    unit, length = source.settings.unit, report["symbols"]
    title = title_of(report, escaped(source.name), counted(length, unit))
    if not length:
        return heading(f"{title}; the file has nothing new")
    figures = [(f"Bits per {unit}", f"{report['bits_per_symbol']:.3f}")]
    if length >= _LEAST_FOR_TENTHS:
        figures.append(("  in each tenth", "  ".join(f"{b:.2f}" for b in report["bits_by_tenth"])))
    if not report["numbers"]:
        figures.append(("Accuracy", f"{report['accuracy']:.1%}"))
    title += ", read as numbers" if report["numbers"] else f", {report['distinct']:,} distinct"
    if report["time"] is not None:
        title += f", {'sorted by' if report['late'] else 'in order of'} {quoted(report['time'])}"
    lines = [heading(title)]
    lines += columns(figures, "<<")
    if source.settings.attributes:
        saved = [
            (f"{bits:,.0f}", escaped(str(name))) for name, bits in report["field_bits"].items()
        ]
        lines += ["", heading("Bits saved by each field"), *columns(saved, "><")]
    if report["surprises"]:
        lines += ["", heading("Most surprising"), *_surprises(report["surprises"], source.settings)]
    if report["next"]:
        where = f", after {quoted(report['last'])}" if report["last"] else ""
        if report["last_key"] is not None:
            where = f", for {escaped(source.settings.key or 'key')} {quoted(report['last_key'])}"
        lines += ["", heading(f"Likeliest next{where}")]
        lines += columns([(f"{n['proba']:.1%}", quoted(n["symbol"])) for n in report["next"]], "><")
    return "\n".join(lines)


def _surprises(surprises: list[Report], settings: Settings) -> list[str]:
    fields, titles, sides = ["text"], ["text" if settings.unit == "line" else settings.unit], "<"
    if settings.is_keyed:
        fields, titles, sides = ["key", *fields], [escaped(settings.key or "key"), *titles], "<<"
    elif settings.unit in SHOWN_BEFORE:
        fields, titles, sides = ["before", *fields], ["after", *titles], "><"
    rows = [
        (f"{each['bits']:.1f}", str(each["line"]), *(quoted(each[field]) for field in fields))
        for each in surprises
    ]
    return columns([("bits", "line", *titles), *rows], ">>" + sides)
