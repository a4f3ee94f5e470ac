"""A bar chart of times, grouped by topology, as SVG."""
from html import escape
from typing import Mapping

WIDTH, LEFT, RIGHT, BAR, GAP, TOP = 720, 210, 70, 17, 16, 48
COLOURS = {"rondo": "#d55e00", "Limit": "#222222"}


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def bar_chart(title: str, groups: Mapping[str, Mapping[str, float]]) -> str:
    """Each group maps names to milliseconds."""
    scale = (WIDTH - LEFT - RIGHT) / max(max(bars.values()) for bars in groups.values())
    parts, y = [text(12, 26, title, 'font-size="15" font-weight="bold"')], TOP
    for group, bars in groups.items():
        parts.append(text(12, y + 12, group, 'font-weight="bold"'))
        for name, value in bars.items():
            parts += [text(LEFT - 8, y + 12, name, 'text-anchor="end"'),
                      f'<rect x="{LEFT}" y="{y + 1}" width="{value * scale:.1f}" height="{BAR - 3}"'
                      f' fill="{COLOURS.get(name, "#9db4c8")}"/>',
                      text(LEFT + value * scale + 6, y + 12, f"{value:,.0f} ms")]
            y += BAR
        y += GAP
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
                      'font-family="sans-serif" font-size="12" fill="#222222">',
                      '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
