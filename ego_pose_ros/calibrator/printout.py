"""The board as a one-page PDF, true to scale."""

import numpy as np

from ego_pose_ros.calibrator.board import Board

_PAPER_MM = {"a4": (297.0, 210.0), "letter": (279.4, 215.9)}
_POINTS_PER_MM = 72 / 25.4
# With this many cells a square, every edge of a marker's bits lies between two cells.
_CELLS = 60


def board_pdf(paper: str) -> bytes:
    """The default board in the middle of a landscape page of `a4` or `letter` paper."""
    board = Board()
    black = board.pattern(_CELLS) == 0
    cell = 1000 * board.square / _CELLS
    page, size = np.array(_PAPER_MM[paper]), cell * np.array(black.shape[::-1])
    left, bottom = (page - size) / 2
    caption = (
        f"ego-pose board 1. Print at 100%: the pattern must measure {size[0]:.0f} x {size[1]:.0f} "
        f"mm. If it is scaled, divide its width by {board.columns + 1} and give that as --square."
    )
    drawing = [
        f"{_POINTS_PER_MM:.6f} 0 0 {_POINTS_PER_MM:.6f} 0 0 cm",
        f"BT /F1 3 Tf {left:.2f} {bottom - 7:.2f} Td ({caption}) Tj ET",
        f"{cell} 0 0 {-cell} {left:.2f} {bottom + size[1]:.2f} cm",
    ]
    tops = np.flatnonzero(np.diff(black, axis=0, prepend=~black[:1]).any(axis=1))
    for top, height in zip(tops, np.diff(tops, append=len(black)), strict=True):
        runs = np.flatnonzero(np.diff(black[top], prepend=False, append=False)).reshape(-1, 2)
        drawing += [f"{start} {top} {end - start} {height} re" for start, end in runs]
    content = "\n".join([*drawing, "f"])
    width, height = page * _POINTS_PER_MM
    return _document(
        "<< /Type /Catalog /Pages 2 0 R /ViewerPreferences << /PrintScaling /None >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width:.2f} {height:.2f}] /Contents 4 0 R "
        "/Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    )


def _document(*objects: str) -> bytes:
    text, index = "%PDF-1.6\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    count = len(objects) + 1
    trailer = f"trailer\n<< /Size {count} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF\n"
    return f"{text}xref\n0 {count}\n{index}{trailer}".encode("ascii")
