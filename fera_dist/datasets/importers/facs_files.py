"""The per-image FACS files of CK+ and UNBC-McMaster."""

from pathlib import Path

import numpy as np

from fera_dist.datasets.aus import FACSCode
from fera_dist.datasets.importers.file_index import FileIndex
from fera_dist.datasets.importers.label_table import LabelTable


def read_facs_file(
    index: FileIndex, key: str, path: Path, column_count: int
) -> tuple[FACSCode, bool]:
    """Return the AUs in `path`, and whether every line names one, so that all others are absent.

    Each line has `column_count` numbers. It starts with an AU and its intensity, which is 0 if
    the intensity is not coded. An AU that is listed twice gets its higher intensity.
    """
    table = LabelTable(index, key, path, column_count)
    au_numbers = table.get_integers(0, range(100))
    intensities = table.get_integers(1, range(6))
    is_au = au_numbers > 0
    entries = sorted(zip(np.nan_to_num(intensities[is_au]), au_numbers[is_au], strict=True))
    code = {f"AU{au_number:02.0f}": intensity or np.nan for intensity, au_number in entries}
    is_complete = not np.isnan(au_numbers).any()
    return code, is_complete
