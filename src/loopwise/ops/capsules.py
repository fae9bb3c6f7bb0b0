"""The C pointers that NumPy and SciPy hand out in capsules."""

import ctypes
import importlib


def name_of(capsule: object) -> bytes | None:
    read = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    name: bytes | None = read(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    return name


def address_in(capsule: object, name: bytes | None) -> int:
    """Raises `ValueError` if the capsule has another name."""
    read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(read(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name))


def numpy_interface() -> int:
    """The address of the table of NumPy's C functions."""
    return address_in(importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API, None)
