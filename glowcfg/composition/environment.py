"""Settings in `FLAGS_*` variables."""

from collections.abc import Mapping

from glowcfg.composition.ledger import Ledger
from glowcfg.flags.registry import Registry
from glowcfg.origin import Origin
from glowcfg.problems import warn

PREFIX = "FLAGS_"


def apply_environment(environ: Mapping[str, str], ledger: Ledger, quiet: bool = False) -> None:
    """A variable that names no flag may be another program's, so only a near miss gets a warning."""
    seen: dict[str, str] = {}
    for variable in sorted(name for name in environ if name.upper().startswith(PREFIX)):
        origin = Origin("environment", variable)
        if not (variable.startswith(PREFIX) and ledger.registry.find(variable)):
            if not quiet:
                _warn_of_near_miss(variable, ledger.registry)
        elif definition := ledger.registry.target(variable, origin, ledger.problems):
            ledger.give(definition, environ[variable], origin)
            other = seen.setdefault(definition.key, variable)
            if other != variable and len({it.value for it in ledger.entries[definition.key][-2:]}) > 1:
                ledger.problems.add(
                    origin, f"{other} gives {definition.key} another value. Unset one of them."
                )


def _warn_of_near_miss(variable: str, registry: Registry) -> None:
    import difflib  # late, since most environments have no such variable

    names = {definition.name.lower(): definition.name for definition in registry.flags.values()}
    for nearest in difflib.get_close_matches(variable[len(PREFIX) :].lower(), names, n=1, cutoff=0.85):
        warn(f"the variable {variable} names no flag, and is ignored. Did you mean {PREFIX}{names[nearest]}?")
