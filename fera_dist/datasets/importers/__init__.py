"""Import the standard databases as manifests. Each database declares one `Layout`."""

from fera_dist.datasets.importers.importing import FORMATS, ImportReport, import_database

__all__ = ["FORMATS", "ImportReport", "import_database"]
