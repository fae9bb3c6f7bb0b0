"""Which class stands for each of Python's containers, once its contents depend on the data."""

from loopwise.library.collections.counters import Counter
from loopwise.library.collections.deques import Deque
from loopwise.library.collections.dicts import DefaultDict, Dict, OrderedDict
from loopwise.library.collections.sets import Set

IMITATIONS: dict[type, type] = {
    kind.original: kind for kind in (Counter, DefaultDict, Deque, Dict, OrderedDict, Set)
}
