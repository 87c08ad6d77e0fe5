"""The performance page's chart."""

from collections.abc import Mapping
from html import escape

_ROW, _LABELS, _PLOT, _MARGIN = 26, 110, 480, 34
_COLOURS = {1: "#8fb8de", 2: "#2a6fb0"}


def speed_up_chart(speed_ups: Mapping[str, Mapping[int, float]]) -> str:
    """An SVG with a bar for each model and count of threads, and a line where the rivals are."""
    scale = _PLOT / max(each for by_threads in speed_ups.values() for each in by_threads.values())
    width, height = _LABELS + _PLOT + 50, 2 * _MARGIN + _ROW * len(speed_ups)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" '
        'font-size="12"><rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="20">Times as fast as the fastest rival, at one thread (light) and two (dark)</text>',
    ]
    for row, (model, by_threads) in enumerate(speed_ups.items()):
        top = _MARGIN + row * _ROW
        parts.append(f'<text x="{_LABELS - 8}" y="{top + 15}" text-anchor="end">{escape(model)}</text>')
        for threads, speed_up in by_threads.items():
            y, length = top + 11 * (threads - 1), round(speed_up * scale)
            parts.append(
                f'<rect x="{_LABELS}" y="{y}" width="{length}" height="10" fill="{_COLOURS[threads]}"/>'
            )
            parts.append(f'<text x="{_LABELS + length + 4}" y="{y + 9}" font-size="10">{speed_up:.2f}</text>')
    parity, bottom = round(_LABELS + scale), height - _MARGIN
    parts.append(f'<path d="M{parity} {_MARGIN - 4}V{bottom + 4}" stroke="#c0392b"/>')
    parts.append(f'<text x="{parity}" y="{bottom + 18}" text-anchor="middle">the fastest rival</text></svg>')
    return "\n".join(parts) + "\n"
