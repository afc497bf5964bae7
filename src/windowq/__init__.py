"""Small lookup-table controllers for partially observed systems, and their distance from optimal.

The public names are listed in `__init__.pyi`. Each is imported on first use, so running a saved
policy never loads Numba or SciPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
