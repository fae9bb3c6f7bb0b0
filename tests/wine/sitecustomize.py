"""Every Python that `make test-windows` starts runs this first.

Wine 8 lacks a function that Windows has had since version 8, and that `proclimits` looks up when it
is imported. It is given one that reports failure.
"""

import ctypes

ctypes.WinDLL.GetProcessInformation = ctypes.WINFUNCTYPE(ctypes.c_int)(lambda: 0)
