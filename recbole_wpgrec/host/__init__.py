"""All that knows RecBole's insides. Importing it repairs RecBole and attaches the protocol."""

# RecBole comes first: its import brings in our models, which need whole modules of this package.
import recbole  # noqa: F401

from recbole_wpgrec.host import backports, frames, hooks, patches

patches.repair()
frames.repair()
backports.repair()
hooks.attach()
