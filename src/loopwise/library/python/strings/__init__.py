"""The methods of `str`, for strings whose characters are known only at run time.

Each works on arrays of code points. The front end has real Python do what needs only constants.
"""
