"""Train and test detectors of facial Action Units and emotions.

The names in __init__.pyi are imported on first use, so that ``import fera_dist`` is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
