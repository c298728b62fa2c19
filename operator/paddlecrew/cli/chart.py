"""Draws a curve in text, with braille dots: two across and four down in each character."""

from itertools import pairwise

from paddlecrew.inpod.curves import Points

_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
_BLANK = 0x2800


def draw_curve(points: Points, width: int, height: int) -> list[str]:
    """`points` has two or more, with rising positions."""
    values = [value for _, value in points]
    first, last, low, high = points[0][0], points[-1][0], min(values), max(values)
    across, down = 2 * width - 1, 4 * height - 1
    placed = [
        ((position - first) / (last - first) * across, (high - value) / (high - low) * down if high > low else down / 2)
        for position, value in points
    ]
    cells = [[0] * width for _ in range(height)]
    for (x0, y0), (x1, y1) in pairwise(placed):
        steps = int(max(x1 - x0, abs(y1 - y0))) + 1
        for step in range(steps + 1):
            x, y = round(x0 + (x1 - x0) * step / steps), round(y0 + (y1 - y0) * step / steps)
            cells[y // 4][x // 2] |= _DOTS[x % 2][y % 4]
    return ["".join(chr(_BLANK + cell) if cell else " " for cell in row) for row in cells]
