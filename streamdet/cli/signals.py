"""``streamdet signals``."""

from streamdet.catalogue.entry import Entry, find, names, read_entry


def signals(name: str | None = None, /) -> None:
    """List the signals that --signal knows by name.

    Parameters
    ----------
    name
        Print this signal's whole entry, which is also the format for a signal of your own.
    """
    if name is not None:
        path = find(name.partition(":")[0])
        read_entry(path)
        print(path.read_text(encoding="utf-8-sig"), end="")
        return
    for each in names():
        entry = read_entry(find(each))
        print(f"{each:8}{_streams(entry):11}{entry.title}")
        for key, setting in entry.settings.items():
            default = "all" if setting.default is None else setting.default
            print(f"{'':19}  {key}: {setting.help} (default {default})")


def _streams(entry: Entry) -> str:
    kinds = {"IQ": entry.iq, "audio": entry.audio}
    return ", ".join(kind for kind, keys in kinds.items() if keys is not None)
