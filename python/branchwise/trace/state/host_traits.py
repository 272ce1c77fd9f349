"""What is known of the functions that run as host calls: why, what they return, and what they may do."""

from __future__ import annotations

from types import NoneType
from typing import NamedTuple


class Traits(NamedTuple):
    """The defaults assume the worst."""

    reason: str = "it is not known to be pure"
    result: type = object  # `object` stays opaque. Each run checks any other.
    only_reports: bool = False  # A saved graph may leave it out, if it computes nothing with the result.
    only_reads: bool = False
    is_inert: bool = False  # It changes no Python state that the function could read.
    keeps_arguments: bool = True  # It may hold on to its arrays and containers, or write to them.
    writes_arrays: bool = False  # Those that the tracer has put in shared memory for it.
    may_raise: bool = True
    waits: bool = False  # Other threads have their turn, so outside state must be read again.
    locks: bool = False


REPORT = Traits("it reports", only_reports=True, is_inert=True, keeps_arguments=False, may_raise=False)
CONFIGURE = REPORT._replace(is_inert=False, may_raise=True)
CLOCK = REPORT._replace(reason="it reads a clock", only_reads=True)
FORMAT = REPORT._replace(reason="its arguments are known only at run time", only_reads=True, may_raise=True)
QUERY = FORMAT._replace(reason="it looks at a host object")
READ = QUERY._replace(reason="it reads a file")
WRITE = Traits("it uses a file", is_inert=True, keeps_arguments=False)
SIGNAL = Traits("it signals to other threads")
WAIT = Traits("it waits, or reads what other threads change", waits=True)
LOCK = WAIT._replace(reason="it takes a lock", locks=True)

_BY_NAME = {
    name: traits
    for names, traits in {
        "time.time time.perf_counter time.monotonic time.process_time time.thread_time": (
            CLOCK._replace(result=float)
        ),
        "time.time_ns time.perf_counter_ns time.monotonic_ns time.process_time_ns time.thread_time_ns": (
            CLOCK._replace(result=int)
        ),
        "datetime.now datetime.utcnow datetime.today date.today time.strftime time.ctime": CLOCK,
        "uuid.uuid1 uuid.uuid4": CLOCK._replace(reason="it makes a new identifier"),
        "time.sleep": WAIT._replace(reason="it sleeps", result=NoneType, keeps_arguments=False),
        "Event.wait": LOCK._replace(result=bool),
        "genericpath.exists genericpath.isfile genericpath.isdir": READ._replace(result=bool),
        "genericpath.getsize": READ._replace(result=int),
        "genericpath.getmtime": READ._replace(result=float),
        "numpy.load numpy.loadtxt numpy.genfromtxt numpy.fromfile json.load pickle.load posix.listdir "
        "glob.glob Path.read_text Path.read_bytes": READ._replace(only_reports=False),
        "numpy.save numpy.savez numpy.savez_compressed numpy.savetxt json.dump pickle.dump": (
            WRITE._replace(result=NoneType)
        ),
        "posix.getpid threading.get_ident thread.get_ident": QUERY._replace(result=int),
    }.items()
    for name in names.split()
}
_REPORTING = frozenset("logging loguru structlog tqdm traceback warnings _warnings _py_warnings".split())
_FILES = frozenset("_io io _csv csv gzip pathlib posix shutil tempfile".split())
THREADS = frozenset("_queue _thread concurrent filelock multiprocessing queue subprocess threading".split())
_SIGNALS = frozenset("__exit__ __init__ clear notify notify_all put_nowait release set task_done".split())
_NEVER_WAITING = frozenset(
    "Event Lock Queue RLock Semaphore allocate_lock current_process current_thread get_context "
    "main_thread".split()
)
_ABOUT_THREADS = Traits("it makes a lock or a queue, or finds a thread", is_inert=True, keeps_arguments=False)
_CONVERSIONS = {"int": int, "float": float, "len": int}
_CONVERSIONS |= dict.fromkeys("bool callable hasattr isinstance issubclass".split(), bool)
_CONVERSIONS |= dict.fromkeys(("operator.contains", "operator.is_"), bool)
_SURE = ("callable", "isinstance", "issubclass", "operator.is_", "type")
# By the name of a method or an attribute alone, where all libraries agree.
_MEMBERS = {
    **dict.fromkeys("exists is_alive is_dir is_file is_set locked".split(), bool),
    **dict.fromkeys("qsize st_size tell".split(), int),
    **dict.fromkeys("st_mtime timestamp total_seconds".split(), float),
}


def of_function(name: str, package: str) -> Traits:
    """Return the traits of a function or a method, by its dotted name and its library."""
    member = name.rpartition(".")[2]
    listed = _BY_NAME.get(name) or _BY_NAME.get(".".join(name.split(".")[-2:]))
    return listed or of_member(member, package)


def of_member(member: str, package: str) -> Traits:
    """Return the traits of a method of an object that came from this library."""
    if package in _REPORTING:
        traits = REPORT
    elif package in ("datetime", "time"):
        traits = QUERY
    elif package in _FILES:
        traits = WRITE._replace(keeps_arguments="into" in member)
    elif package == "numba":
        traits = Traits("Numba compiles it, so it is not traced")
    elif package not in THREADS:
        traits = Traits()
    elif member in _NEVER_WAITING:
        traits = _ABOUT_THREADS
    elif member in ("__enter__", "acquire", "wait"):
        traits = LOCK
    else:
        traits = SIGNAL if member in _SIGNALS else WAIT
    return traits._replace(result=member_type(member))


def member_type(name: str) -> type:
    return _MEMBERS.get(name, object)


def of_pure(name: str) -> Traits:
    """Return the traits of a pure function whose arguments only a run can look into."""
    if name in _CONVERSIONS or name in _SURE:
        return QUERY._replace(result=_CONVERSIONS.get(name, object), may_raise=name not in _SURE)
    return FORMAT._replace(result=member_type(name.rpartition(".")[2]))
