"""All that knows RecBole's insides."""

from recbole_wpgrec.host import patches


def install() -> None:
    """Repair RecBole, then register our models and metrics and attach the protocol."""
    patches.repair()

    from recbole_wpgrec.host import hooks, registry

    registry.register()
    hooks.attach()
