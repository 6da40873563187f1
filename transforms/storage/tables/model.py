"""What every kind of table gives: the list of its live files."""

from beam_pipeline.transforms import storage

# Each live file's path leads to "" if all the file's rows count, and otherwise to the reason why it cannot be read.
LiveFiles = dict[str, str]


class UnreadableTableError(Exception):
    """No list of files gives the table's rows. The message is a clause that says why."""


def spelt_like(folder: str, address: str) -> str:
    """Gives an address from a table's log as a listing of the table's folder would, if the file is in there."""
    path = storage.absolute(address)
    plain_path, plain_folder = (storage.without_alias(one) if storage.is_remote(one) else one for one in (path, folder))
    return folder + plain_path[len(plain_folder) :] if plain_path.startswith(plain_folder + "/") else path
