"""The parameters of a user's function, without running its annotations."""

import inspect
import sys
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

    def signature(function: Any) -> inspect.Signature:
        """Annotations are evaluated when they are asked for, and may name what does not exist."""
        return inspect.signature(function, annotation_format=Format.STRING)

else:
    signature = inspect.signature
